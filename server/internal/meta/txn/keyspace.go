package txn

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A Keyspace is the part of a DB whose keys have one prefix, which its users never see.
// Each namespace has its own, and one transaction may use several.
//
// The methods that take a [Tx] see every committed change, but not the attempt's own
// writes. The others read the store, and must be called without the lock.
type Keyspace struct {
	*DB
	prefix string
}

// Keyspace returns the keys with that prefix, which may be empty.
func (db *DB) Keyspace(prefix string) Keyspace { return Keyspace{db, prefix} }

// GetRaw returns a key's value, or nil. The caller must not change it.
func (k Keyspace) GetRaw(tx *Tx, key string) ([]byte, error) {
	value, batch, ok := k.journal.Peek(k.prefix + key)
	if !ok {
		return nil, Retry(func(context.Context) error { return k.Load(key) })
	}
	tx.DependOn(batch)
	return value, nil
}

// Get decodes a key's value into record.
func (k Keyspace) Get(tx *Tx, key string, record proto.Message) (found bool, err error) {
	value, err := k.GetRaw(tx, key)
	if value == nil {
		return false, err
	}
	return true, records.Decode(key, value, record)
}

// Put writes a record as it is now.
func (k Keyspace) Put(tx *Tx, key string, record proto.Message) {
	k.PutRaw(tx, key, records.Encode(record))
}

// PutLater is Put for a record that nobody changes before the attempt's next commit. If that
// commit ends the operation, the record is encoded without the lock, and must not change until
// [DB.Run] or [DB.Start] has returned.
func (k Keyspace) PutLater(tx *Tx, key string, record proto.Message) {
	tx.writes = append(tx.writes, journal.Write{Key: k.prefix + key, Record: record})
}

// PutLive is Put for a record that stays in memory under the lock, and that many operations
// change. It is encoded once for each batch, as it is when the batch is closed. So each change
// of the record must either be undone or be followed by a write of its key, in the same attempt.
func (k Keyspace) PutLive(tx *Tx, key string, record proto.Message) {
	tx.writes = append(tx.writes, journal.Write{Key: k.prefix + key, Record: record, Live: true})
}

// PutRaw writes a value, or deletes the key if that is nil.
func (k Keyspace) PutRaw(tx *Tx, key string, value []byte) {
	tx.writes = append(tx.writes, journal.Write{Key: k.prefix + key, Value: value})
}

// Delete deletes a key.
func (k Keyspace) Delete(tx *Tx, key string) { k.PutRaw(tx, key, nil) }

// Durable reports whether a new value of a key is on its way to the store. If so, it returns
// the value that the store has, if that is cached. It does no I/O.
func (k Keyspace) Durable(key string) (value []byte, changing bool) {
	return k.journal.Durable(k.prefix + key)
}

// Load brings keys into the cache with one request to the store, which spares a transaction a retry.
func (k Keyspace) Load(keys ...string) error {
	if err := k.journal.Load(k.whole(keys)...); err != nil {
		return k.Fail(err)
	}
	return nil
}

func (k Keyspace) whole(keys []string) []string {
	whole := make([]string, len(keys))
	for i, key := range keys {
		whole[i] = k.prefix + key
	}
	return whole
}

// CachedSize returns the length of a key's value, or 0 if that is not cached.
func (k Keyspace) CachedSize(key string) int {
	value, _, _ := k.journal.Peek(k.prefix + key)
	return len(value)
}

// Stored reads a key past the cache, which a long walk would otherwise flush.
func (k Keyspace) Stored(key string) ([]byte, error) {
	value, err := k.store.Get(k.prefix + key)
	if err != nil {
		return nil, k.Fail(err)
	}
	return value, nil
}

// StoredAll is Stored for several keys, with one request to the store.
func (k Keyspace) StoredAll(keys []string) ([][]byte, error) {
	values, err := k.store.GetAll(k.whole(keys))
	if err != nil {
		return nil, k.Fail(err)
	}
	return values, nil
}

// ScanRaw visits the stored keys from from up to to, as they are at one moment, until visit
// returns false. It may show what is still being synced, so call [DB.Flush] before acting on it.
func (k Keyspace) ScanRaw(from, to string, visit func(key string, value []byte) bool) error {
	err := k.store.Scan(k.prefix+from, k.prefix+to, func(key string, value []byte) bool { return visit(key[len(k.prefix):], value) })
	switch {
	case errors.Is(err, store.ErrScanFailed):
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	case err != nil:
		return k.Fail(err)
	}
	return nil
}

// Snapshot visits all keys as they are at one moment, which is no earlier than the call.
// What it has shown is durable when it returns.
func (k Keyspace) Snapshot(visit func(key string, value []byte) bool) error {
	if err := k.Flush(); err != nil {
		return err
	}
	if err := k.ScanRaw(tables.First, tables.End, visit); err != nil {
		return err
	}
	return k.Flush()
}

// A Record is a pointer to a stored message.
type Record[T any] interface {
	*T
	proto.Message
}

// Scan is [Keyspace.ScanRaw] for the records whose keys start with prefix and are not below
// from. It stops at a damaged one.
func Scan[T any, R Record[T]](k Keyspace, prefix, from string, visit func(key string, record R) bool) error {
	var damage error
	err := k.ScanRaw(max(prefix, from), tables.PrefixEnd(prefix), func(key string, value []byte) bool {
		record := R(new(T))
		damage = records.Decode(key, value, record)
		return damage == nil && visit(key, record)
	})
	return cmp.Or(err, damage)
}

// Collect appends all the stored records of a table to a list.
func Collect[T any, R Record[T]](k Keyspace, t tables.Table, list *[]R) error {
	return Scan(k, t.Key(), "", func(_ string, record R) bool {
		*list = append(*list, record)
		return true
	})
}
