// Package tables lists the records that the metadata server stores, and makes their
// keys. The readers of backups need it too.
package tables

import "encoding/binary"

// A Table is the first byte of a key. Numbers follow it as eight big-endian bytes each.
// Values are Protocol Buffers, of package wire or of the server's package records.
type Table byte

// These tables belong to the cluster.
const (
	Super       Table = 'S' // → records.Super
	Servers     Table = 'v' // id → wire.Server
	Groups      Table = 'g' // id → wire.Group
	Folders     Table = 'f' // server id → wire.FolderRecord
	NameRanges  Table = 'u' // first inode, complement of the tag → records.NameRange
	Loans       Table = 'm' // end → records.Loan
	Pending     Table = 'c' // group, name of the objects → wire.PendingOp, a delete or truncate
	Revocations Table = 'r' // "key" and its id, or "user" and a uid, as text → wire.Revocation
	Damage      Table = 'b' // name of a file's objects → wire.DamageRecord
	Deleted     Table = 't' // name of a deleted file's objects → empty, where its absence proves nothing
	Audited     Table = 'A' // → records.Audited
	// Namespaces is the prefix of all keys of each namespace but the first, which has none.
	Namespaces Table = 'N' // number of the namespace, and then one of its keys
)

// Each namespace has these tables.
const (
	Inodes   Table = 'i' // ino → wire.Inode
	Data     Table = 'd' // ino → the plain bytes of an inline file
	Xattrs   Table = 'x' // ino → wire.Xattrs
	Names    Table = 'n' // folder, name → wire.Entry without its name
	Listings Table = 'l' // folder, cookie → wire.Entry
	Orphans  Table = 'o' // ino → empty: it has no name left, and is deleted once no session holds it
	Quotas   Table = 'q' // tree, uid → wire.Quota
	Grants   Table = 'w' // ino → records.FileGrants
	Sessions Table = 's' // id → wire.OpenSessionRequest
	Answers  Table = 'a' // session, slot → records.Answer
	Counts   Table = 'h' // → records.Counts. It is next to the inodes, so that one scan sees both
	// GroupQuotas is next to the inodes for the same reason. It also has the defaults, and
	// under its bare prefix a records.QuotaState.
	GroupQuotas Table = 'j' // kind, gid → wire.Quota
	PoolQuotas  Table = 'Q' // kind, tree, uid or gid, pool → wire.Quota
	// UnreportedReads says until when access times may be too early.
	UnreportedReads Table = 'R' // → records.UnreportedReads
	// Trash has the names that were removed from each folder, the newest first.
	Trash Table = 'T' // folder, complement of the time of removal → records.TrashItem
	// TrashQueues has the same items in the order in which they leave.
	TrashQueues   Table = 'U' // uid, seconds to keep, time of removal → records.TrashTurn
	TrashAccounts Table = 'V' // uid → records.TrashAccount
	// Tiers has the rules by which files at rest are moved.
	Tiers Table = 'I' // folder → wire.TierRule
)

// These tables have the snapshots of a namespace. The last number in the key of a saved record
// is the newest snapshot that held it.
const (
	SnapshotCounters Table = 'K' // → records.SnapshotCounters
	Snapshots        Table = 'k' // id → records.Snapshot
	SnapshotFolders  Table = 'e' // ino → records.SnapshotFolder
	Histories        Table = 'p' // ino → records.History
	SavedContent     Table = 'y' // Data or Xattrs, ino, snapshot → as in that table
	SavedNames       Table = 'z' // folder, name, a zero byte, snapshot → wire.Entry
	SavedListings    Table = 'Z' // folder, cookie, snapshot → wire.Entry
	// Deadlists has each saved version under the newest snapshot that still holds it.
	Deadlists Table = 'P' // snapshot, ino → empty
)

// All keys of the metadata lie from First up to End. Those past End belong to the
// metadata log, and are never copied from one store to another.
const First, End = "\x00", "\xff"

// Key returns the key of a record, or the prefix of several.
func (t Table) Key(numbers ...uint64) string {
	key := append(make([]byte, 0, 17), byte(t))
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return string(key)
}

// Of returns the table that a key is in.
func Of(key string) Table { return Table(key[0]) }

// Split takes a key apart into the prefix of its namespace, which may be empty, and the rest.
func Split(key string) (prefix, rest string) {
	if length := len(Namespaces.Key(0)); Of(key) == Namespaces && len(key) > length {
		return key[:length], key[length:]
	}
	return "", key
}

// Number returns the i'th number of a key.
func Number(key string, i int) uint64 { return binary.BigEndian.Uint64([]byte(key[1+8*i:])) }

// NameKey returns the key of a name in a folder.
func NameKey(dir uint64, name []byte) string { return Names.Key(dir) + string(name) }

// NameOf returns the name in a key that NameKey made.
func NameOf(key string) []byte { return []byte(key[1+8:]) }

// PrefixEnd returns the first key after all those that start with prefix.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return string(end)
}
