package store

import (
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
)

const maxMemTable = 16 << 20

type pebbleStore struct{ db *pebble.DB }

// OpenPebble opens the embedded store in a folder of fs, making it if need be.
// It is never full.
func OpenPebble(fs vfs.FS, dir string, log *zap.Logger) (Store, error) {
	return openPebble(fs, dir, maxMemTable, log)
}

func openPebble(fs vfs.FS, dir string, memTable uint64, log *zap.Logger) (pebbleStore, error) {
	options := &pebble.Options{
		FS:                 fs,
		Logger:             pebbleLog{logonce.Filter(log).Sugar()},
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          192 << 20,
		MemTableSize:       memTable,
		LBaseMaxBytes:      4 * int64(memTable),
	}
	options.TargetFileSizes[0] = int64(memTable) / 8
	// Most lookups of a name come before its creation, and find nothing.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(dir, options)
	return pebbleStore{db}, err
}

func (s pebbleStore) Get(key string) ([]byte, error) {
	value, closer, err := s.db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return append([]byte{}, value...), nil
}

func (s pebbleStore) GetAll(keys []string) (values [][]byte, err error) {
	values = make([][]byte, len(keys))
	for i, key := range keys {
		if values[i], err = s.Get(key); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (s pebbleStore) Scan(from, to string, visit func(key string, value []byte) bool) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(from), UpperBound: []byte(to)})
	if err != nil {
		return err
	}
	for ok := it.First(); ok; ok = it.Next() {
		value, err := it.ValueAndErr()
		if err != nil || !visit(string(it.Key()), value) {
			return errors.Join(err, it.Close())
		}
	}
	return it.Close()
}

func (s pebbleStore) Apply(writes []Write, placed func()) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	for _, w := range writes {
		var err error
		if w.Value == nil {
			err = batch.Delete([]byte(w.Key), nil)
		} else {
			err = batch.Set([]byte(w.Key), w.Value, nil)
		}
		if err != nil {
			return err
		}
	}
	if err := s.db.ApplyNoSyncWait(batch, pebble.Sync); err != nil {
		return err
	}
	// The log can then start on its next sync the moment that this one ends.
	placed()
	return batch.SyncWait()
}

func (pebbleStore) Full() bool   { return false }
func (pebbleStore) Room() uint64 { return math.MaxUint64 }

// Held is always nil, since the folder is locked.
func (pebbleStore) Held() error { return nil }

func (s pebbleStore) Close() error { return s.db.Close() }

// pebbleLog keeps Pebble's routine messages out of the server's log.
type pebbleLog struct{ *zap.SugaredLogger }

func (l pebbleLog) Infof(format string, args ...any) { l.Debugf(format, args...) }
