// Package engine is the client at inode level, written once for the mount and the Go API.
//
// This package has the operations, such as Lookup, Create and Write. Each takes the mutex,
// makes sure of a lease, and calls on the parts below, which own the state:
//
//	session      the connection to the metadata server: heartbeat, recalls, reclaim, at-most-once requests
//	icache       the table of cached inodes, with their memory and order of use
//	leases       an inode's metadata and lease: grants, use, release, recall; a user key's capabilities
//	names        cached entries, missing names and listings; scans of a folder
//	intents      the log of changes that the client has answered by itself, and what it predicts of them
//	delegate     decides by leases and names which changes those can be, and makes them
//	entries      asks the server for names and listings, and keeps its answers from undoing the client's changes
//	commits      orders a file's commits behind its intents and syncs; which files may have lost writes
//	sweep        what depends on time: commits old changes, gives up unused leases, evicts inodes
//	kernelsize   tells the kernel the sizes of open files that other clients have written
//	layouts      reads and sets layouts, and migrates files
//	openfiles    an inode's open files, and the errors that they have yet to report
//	filelocks    fcntl and flock locks
//	atimes       access times that are newer than the cached inodes, and the reads to report
//	setid        what a call does to the set-ID bits, where that depends on the caller
//	stall        lets a recall pass the reads and writes that wait for an I/O server
//	topology     which I/O servers there are, and how large an object they can store
//	data         a file's content and uncommitted changes: read, write, commit, sync
//
// data in turn is built on these:
//
//	readahead    finds streams, and fetches ahead of them
//	writebehind  gathers small writes into batches, and orders the writes in flight
//	verifier     write verifiers, which tell whether a power cut took unsynced writes
//	quota        quota grants
//
// Any part may import monitor, which has the mutex and the waits, and extent, which has
// byte ranges. Some import session, for the Session that a call runs in. Six build on others:
//
//	delegate           leases, names, intents
//	entries            leases, names, icache
//	commits            leases, intents, icache, verifier
//	sweep, kernelsize  leases, icache
//	layouts            topology, data
//
// Apart from that the parts don't know of each other. Each declares the interfaces that it needs.
// wiring.go, intents.go, commit.go, background.go and layout.go connect them.
//
// A mount's daemon may die or be replaced. record.go keeps what its successor needs in a ledger,
// handover.go stops an engine with nothing lost, and inherit.go starts one from a ledger.
//
// # Where a change goes
//
// A new operation goes here, beside those like it. A new attribute or inode flag goes in
// Attr and describe, in attr.go, and also in data/dirty.go if a client may change it without
// asking the server. The client's own checks of names, modes and permissions are in
// checks.go. A change that the client may answer by itself goes in package delegate too.
// Something new that is cached under a lease gets a part of its own and a field in node. It
// is filled in Engine.install, and dropped in leaseOwner.Invalidate. What an open file must
// not forget goes in node.record too.
//
// # Locking
//
// One mutex guards all state, that of the parts included. Exported methods of this package
// take it. Unexported ones expect it, and those that can wait let go of it meanwhile, so
// what was true before such a call must be checked again after it.
package engine
