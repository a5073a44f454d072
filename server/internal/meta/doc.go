// Package meta is the metadata server. This package only puts its parts together, starts their
// background work, and reports status and metrics. Each part is a package below it, and imports
// only those that come before it here.
//
// Storage:
//
//   - store is the ordered store, on Pebble or PostgreSQL, and journal its cache and group commit.
//   - records encodes what is stored. The keys are in internal/wire/tables.
//   - txn runs transactions, whose decisions are made under the one lock that guards the memory of all parts.
//   - jobs runs the long work that commands poll for.
//
// The cluster, of which there is one:
//
//   - placement decides, with no I/O, which I/O servers hold each group and which of them are current.
//   - pending has the deletes and truncates that I/O servers have yet to carry out.
//   - cluster talks to the I/O servers, and stores and publishes the map.
//   - revocation has the revoked user keys.
//
// A namespace, of which there can be several. It sees the cluster only through small interfaces:
//
//   - lease decides, with no I/O, who may cache and write what. Below it, holders has the leases of one inode.
//   - sessions has the clients, with their recalls, locks and retries, and the grace period.
//   - inodes stores inodes, names, xattrs and inline content.
//   - history knows the snapshots, and saves the records that they hold before those change.
//   - quota counts usage and enforces limits.
//   - files keeps the inodes of regular files in agreement with their objects.
//   - trash keeps removed names, until they expire or give way.
//   - access checks the permissions of user keys.
//   - views decides which lease, delegation and quota grant a reply carries.
//   - intentlog takes, in order, the changes that clients have made under delegations.
//   - convert has the I/O servers give a file parity, or copies in its place.
//   - tiering has files at rest converted, by the rules of their folders.
//   - ops carries out the requests of clients, by the rules in internal/namespace.
//   - find walks a tree for pfs find and pfs rm -r.
//   - undelete lists, restores and empties the trash for pfs trash.
//
// Upkeep, which needs both:
//
//   - owners says which file an object belongs to.
//   - snapshots takes, lists, compares and deletes snapshots, and frees their space.
//   - commands runs pfs du and its like, for keys and for the users of a mount.
//   - damage keeps track of the files that have lost bytes.
//   - rebuild has the damaged objects of files with parity computed anew.
//   - fsck checks and repairs a namespace and its objects.
//   - shipping sends backups and the metadata log to I/O servers, and backups makes and restores them.
//   - failover hands the service from one metadata server to another.
package meta
