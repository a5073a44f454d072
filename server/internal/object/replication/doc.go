// Package replication keeps the copies of an I/O server's groups equal. It heals
// joiners, repairs damage, scrubs, gives up the groups that have moved away, and
// salvages a group that has lost its last member.
//
// Every member has every acknowledged write, so any member can repair another. Where
// their bytes differ, it is by a write that was never acknowledged, and the primary's
// are kept. An old copy is a source only for a file of which it missed no write, or
// for a block that has the very checksum that the primary's last write made.
//
// Nothing is deleted because another server lacks it. An object goes when the metadata
// server says that its file is gone, and bytes go when checked ones replace them.
// Anything else that is in the way moves to the quarantine. A copy that can't be read
// is unknown: it is no source, it proves nothing, and it holds up no other object.
//
// These rules are in [Page.Next], which does no I/O. A repairer carries out its steps.
package replication
