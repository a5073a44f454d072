package wire

// RootIno is the inode number of the root folder.
const RootIno = 1

// Limits of the protocol. A request past one is refused.
const (
	// MaxHeader and MaxPayload bound the two parts of a frame.
	MaxHeader  = 1 << 20
	MaxPayload = 4 << 20
	// MaxRuns bounds the runs of one message, and MaxPieces their summed counts.
	MaxRuns   = 16 << 10
	MaxPieces = 256 << 10

	// MaxSpans bounds the ranges in a message about reservations.
	MaxSpans = 16 << 10

	// MaxObjectSize is as far as an object may grow. It is the limit of ext4, and holds on other
	// filesystems too, so that an object can move to any server. SafeObjectSize is a size that
	// every filesystem allows.
	MaxObjectSize  = 1<<44 - 4096
	SafeObjectSize = 1 << 40

	// MaxFileSize bounds every offset. The first release let files grow that far.
	MaxFileSize = 1 << 60
	MaxName     = 255
	MaxTarget   = 4095
	MaxLinks    = 1<<31 - 1

	MaxXattrName  = 255
	MaxXattrValue = 64 << 10
	// MaxXattrList bounds the names of one inode's xattrs, each with its NUL,
	// and MaxXattrs their names and values.
	MaxXattrList = 64 << 10
	MaxXattrs    = 256 << 10

	// A client is all who use one user's keys, or the cluster key, on one host.
	// These bound its connections to a server, and the memory of its requests there.
	MaxUserConns     = 2048
	MaxHostConns     = 16384
	MaxBytesInFlight = 256 << 20
	// MaxUserSessions bounds the sessions of one user's keys, and MaxUserLeases
	// the leases of each.
	MaxUserSessions = 16384
	MaxUserLeases   = 1 << 20

	// MaxSlots bounds a session's requests in flight that must happen once.
	MaxSlots = 1024
	// MaxLocks bounds the locked ranges of a session.
	MaxLocks = 64 << 10
)
