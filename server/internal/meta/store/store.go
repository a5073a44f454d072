// Package store is the small ordered store that the namespace is written over.
package store

import "errors"

// ErrScanFailed is matched by the error of a scan that could not be finished, and that
// leaves the store as usable as it was. After any other error the store's user should stop.
var ErrScanFailed = errors.New("a scan of the metadata failed")

// A Store maps keys to values, in key order. It is safe for concurrent use. Reads
// may show the writes of an Apply that has not returned.
type Store interface {
	// Get returns a value that the caller owns, or nil if the key is missing.
	Get(key string) ([]byte, error)
	// GetAll is Get for several keys, in one request. The values need not be of one moment,
	// and there are none after an error.
	GetAll(keys []string) ([][]byte, error)
	// Scan visits the keys from from up to, not including, to, as they were at
	// one moment, until visit returns false. A value is valid only during the visit.
	Scan(from, to string, visit func(key string, value []byte) bool) error
	// Apply makes all the writes or none, and returns once they are durable. Of
	// two writes of a key the later wins. After an error they may have been made.
	//
	// The next Apply may begin once this one has returned or called placed, and its
	// writes then become durable no sooner than these.
	Apply(writes []Write, placed func()) error
	// Full reports, without waiting, that the store should not grow. Apply still works.
	Full() bool
	// Room returns, without waiting, how many bytes of disk are left until it is full. A store that
	// can't tell returns the highest number.
	Room() uint64
	// Held reports, without waiting, whether this is still the only writer. Once it
	// gives an error, what was read may be out of date, and every Apply fails.
	Held() error
	Close() error
}

// A Write sets a key, or deletes it if Value is nil.
type Write struct {
	Key   string
	Value []byte
}
