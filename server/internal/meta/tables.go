package meta

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) -I . -I ../../../internal/wire --go_out=. --go_opt=paths=source_relative records.proto"

import (
	"encoding/binary"

	"github.com/pfs/pfs/internal/tables"
)

// A table is the first byte of a key in the store. Numbers follow it as eight
// big-endian bytes each. Values are Protocol Buffers unless noted.
type table tables.Table

const (
	superTable = table(tables.Super)  // → Super
	inodeTable = table(tables.Inodes) // ino → wire.Inode
	dataTable  = table(tables.Data)   // ino → the bytes of an inline file
	nameTable  = table(tables.Names)  // folder, name → wire.Entry without its name

	xattrTable   table = 'x' // ino → wire.Xattrs
	listTable    table = 'l' // folder, cookie → wire.Entry
	orphanTable  table = 'o' // ino → empty: no name is left, delete it once unheld
	choreTable   table = 'c' // group, inode of the objects → wire.Chore
	serverTable  table = 'v' // id → wire.Server
	groupTable   table = 'g' // id → wire.Group
	folderTable  table = 'f' // server id → wire.FolderRecord
	rangeTable   table = 'u' // first inode, complement of the tag → NameRange
	sessionTable table = 's' // id → wire.OpenSessionRequest
	revokedTable table = 'r' // "key" and its id, or "user" and a uid, as text → wire.Revocation
	quotaTable   table = 'q' // tree, uid → wire.Quota
	answerTable  table = 'a' // session, slot → Answer
	damageTable  table = 'b' // name of a file's objects → wire.DamageRecord
	deletedTable table = 't' // name of a deleted file's objects → empty, where its absence proves nothing
	auditedTable table = 'A' // → Audited
	countsTable  table = 'h' // → Counts. It is next to the inodes, so that one scan sees both
)

// All keys lie from firstKey up to endKey.
const firstKey, endKey = tables.First, tables.End

func (t table) key(numbers ...uint64) string { return tables.Table(t).Key(numbers...) }

func nameKey(dir uint64, name []byte) string { return nameTable.key(dir) + string(name) }

// keyNumber returns the i'th number of a key.
func keyNumber(key string, i int) uint64 { return binary.BigEndian.Uint64([]byte(key[1+8*i:])) }

// prefixEnd returns the first key after all those that start with prefix.
func prefixEnd(prefix string) string { return tables.PrefixEnd(prefix) }

// validName reports whether a folder can have an entry of that name.
func validName(name string) bool { return tables.ValidName(name) }
