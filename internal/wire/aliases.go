package wire

// The first release has fixed the names of its messages. The code uses these in their place.
type (
	// A PendingOp is a delete or a truncate that an I/O server has yet to carry out.
	PendingOp = Chore
	// Counters count the requests that a server has answered or a client has made.
	Counters = Tally
)
