package txn

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/server/internal/meta/records"
)

// A decoded is a record with the value that it was decoded from.
type decoded struct {
	value  []byte
	record proto.Message
}

// Prefetch decodes a key's value for the coming attempt, which gets the record from [Fetch] if the
// value is still the same by then. It is for the function that prepares an attempt, and must not be
// given a key of [Keyspace.PutLive].
//
// It returns nil if the key is missing, damaged or not cached. The record may be out of date, so
// it is good only for guessing what else to prefetch.
func Prefetch[T any, R Record[T]](k Keyspace, tx *Tx, key string) R {
	value, _, _ := k.journal.Peek(k.prefix + key)
	if value == nil {
		return nil
	}
	record := R(new(T))
	if records.Decode(key, value, record) != nil {
		return nil
	}
	tx.prefetched = append(tx.prefetched, decoded{value, record})
	return record
}

// Fetch is [Keyspace.Get] into a new record, which is nil if the key is missing.
func Fetch[T any, R Record[T]](k Keyspace, tx *Tx, key string) (R, error) {
	value, err := k.GetRaw(tx, key)
	if value == nil {
		return nil, err
	}
	for i, ready := range tx.prefetched {
		if record, ok := ready.record.(R); ok && bytes.Equal(ready.value, value) {
			tx.prefetched[i].record = nil // the caller may change it
			return record, nil
		}
	}
	record := R(new(T))
	return record, records.Decode(key, value, record)
}
