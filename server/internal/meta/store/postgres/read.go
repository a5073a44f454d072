package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Reads are fenced too: behind one name, a connection may lead to a former primary.
const (
	fenced     = ` FROM pfs_term WHERE one AND holder = $1 AND beat >= $2`
	readValue  = `SELECT (SELECT value FROM pfs_records WHERE key = $3)` + fenced
	readValues = `SELECT key, value FROM pfs_records WHERE key = ANY ($1::bytea[])`
)

// Get returns a key's value, or nil.
func (t *Term) Get(key string) (value []byte, err error) {
	err = t.persist(func() error {
		ctx, cancel := context.WithTimeout(t.life, requestTimeout)
		defer cancel()
		return orFenced(t.host.readers.QueryRow(ctx, readValue, t.holder, t.acknowledged.Load(), []byte(key)).Scan(&value))
	})
	return value, err
}

// GetAll returns the values of the keys, in one round trip.
func (t *Term) GetAll(keys []string) ([][]byte, error) {
	wanted := make([][]byte, len(keys))
	for i, key := range keys {
		wanted[i] = []byte(key)
	}
	var found []record
	err := t.persist(func() (err error) {
		ctx, cancel := context.WithTimeout(t.life, pageTimeout)
		defer cancel()
		found, err = t.readRecords(ctx, t.host.readers, readValues, wanted)
		return err
	})
	if err != nil {
		return nil, err
	}
	byKey, values := valuesByKey(found), make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = byKey[key]
	}
	return values, nil
}

func valuesByKey(records []record) map[string][]byte {
	values := make(map[string][]byte, len(records))
	for _, r := range records {
		values[r.key] = r.value
	}
	return values
}

func orFenced(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return errFenced
	}
	return err
}

// A record is a key with its value.
type record struct {
	key   string
	value []byte
}

// readRecords runs a query for keys and values, and then the fence, in one round trip. It takes in
// all rows before anyone looks at them, so the database's snapshot ends as soon as it can.
func (t *Term) readRecords(ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) (records []record, err error) {
	batch := new(pgx.Batch)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var key pgtype.DriverBytes
		var value []byte
		_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
			records = append(records, record{string(key), value})
			return nil
		})
		return err
	})
	batch.Queue(`SELECT true`+fenced, t.holder, t.acknowledged.Load()).QueryRow(func(row pgx.Row) error { return orFenced(row.Scan(nil)) })
	err = pool.SendBatch(ctx, batch).Close()
	return records, err
}
