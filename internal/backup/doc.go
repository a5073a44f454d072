// Package backup writes and reads copies of the metadata: a backup has the keys and
// values of the store at one moment, whatever kind of store that is, and a log has
// the changes that came after.
//
// # Backups
//
// Numbers are little-endian, and checksums are CRC32C. A backup starts with:
//
//	"pfs-backup"
//	uint16 the cluster's format, which is 1 or 2
//
// Records follow in the order of their keys, and one with an empty key ends the file:
//
//	uint32 length of the key
//	uint32 length of the value
//	the key, then the value
//	uint32 checksum of all the file so far, without these checksums
//
// So a record is checked before it is used, and none can be dropped or moved unseen.
//
// A position names the state of the store after a batch of changes. Two histories
// that part may use the same numbers, but not at the same nanoseconds:
//
//	uint64 the batch's number
//	int64  when it was committed, in nanoseconds since 1970
//
// If a log continues the backup, the last record has the key "\xfflink", which is
// past all keys of the namespace. Its value is:
//
//	uint64 the log's random id
//	the position of the backup
//
// # Logs
//
// A log starts at or before its backup's position, so that no batch falls between them:
//
//	"pfs-log"
//	uint16 the log's format, which is 1
//	uint64 its id
//	the position at which it starts
//	uint32 checksum of this header
//
// Each record has the net effect of one or more whole batches, and goes on from the
// position at which the last one ended:
//
//	"\xc5rec"
//	uint32 length of the changes
//	the positions before and after
//	uint64 the number of a position up to which the log had been synced
//	uint32 checksum of the record so far
//	the changes
//	uint32 checksum of the changes
//
// A change is the key's length as a uvarint, the value's length plus one as a uvarint,
// the key, and the value. A zero in place of the value's length deletes the key.
//
// Records that end at or before the backup's position are skipped. One that spans it
// is applied whole, since its values are the latest up to its end.
//
// The log ends before the first record that is cut short or fails a check, as a
// power cut may leave those that were not synced. But if a later record says that
// this one had been synced, the log is damaged.
//
// # Names
//
// An I/O server keeps backups/metadata-DATE-TIME.backup, and beside it
// log-DATE-TIME. The first release deletes old files whose names start with
// "metadata-", and leaves the others alone.
package backup
