// Package trash keeps the names that were removed from a namespace, until they expire or give way.
// Package undelete has the commands that list and restore them.
//
// An [Item] is one removed name. It is stored twice: under its folder, where users look for it, and
// in a queue, from which it leaves. There is a queue for each owner and each time to keep, so every
// queue is in the order of both age and expiry. Only the lengths of the queues are in memory.
//
// An inode counts its items as it counts its names, and is deleted when it has neither. This package
// never deletes one. It only makes orphans, which package files deletes once no session holds them.
//
// An item does not move when its folder is renamed or removed. So a tree that was removed is still a
// tree: a folder's item leads to the items that were in it. Two rules keep those within reach. A
// folder is kept for as long as anything in it, and if it has to leave early, they leave with it.
package trash
