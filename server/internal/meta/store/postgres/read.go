package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Reads are fenced too: behind one name, a connection may lead to a former primary.
const (
	fenced    = ` FROM pfs_term WHERE one AND holder = $1 AND beat >= $2`
	readValue = `SELECT (SELECT value FROM pfs_records WHERE key = $3)` + fenced
	readPage  = `SELECT key, value FROM pfs_records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3`
)

// The first page of a scan is enough for one reply to a listing. Later ones grow.
const firstPage, largestPage = 520, 16 << 10

// Get returns a key's value, or nil.
func (t *Term) Get(key string) (value []byte, err error) {
	err = t.persist(func() error {
		ctx, cancel := context.WithTimeout(t.life, requestTimeout)
		defer cancel()
		return orFenced(t.host.readers.QueryRow(ctx, readValue, t.holder, t.acknowledged.Load(), []byte(key)).Scan(&value))
	})
	return value, err
}

func orFenced(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return errFenced
	}
	return err
}

// Scan reads pages in one transaction, and holds one row in memory at a time.
func (t *Term) Scan(from, to string, visit func(key string, value []byte) bool) error {
	return t.persist(func() error {
		s := scan{next: []byte(from), to: []byte(to), limit: firstPage, visit: visit}
		err := t.scan(&s)
		if err != nil && s.begun {
			// No other connection has its snapshot.
			t.end(fmt.Errorf("a scan of the database broke off: %w", err))
		}
		return err
	})
}

type scan struct {
	next, to    []byte
	limit       int
	visit       func(key string, value []byte) bool
	begun, done bool
}

func (t *Term) scan(s *scan) error {
	conn, err := t.host.readers.Acquire(t.life)
	if err != nil {
		return err
	}
	// The pool closes a connection that comes back in a transaction.
	defer conn.Release()
	batch := new(pgx.Batch)
	batch.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
	batch.Queue(`SELECT true`+fenced, t.holder, t.acknowledged.Load()).QueryRow(func(row pgx.Row) error { return orFenced(row.Scan(new(bool))) })
	for ; !s.done; batch, s.limit = new(pgx.Batch), min(4*s.limit, largestPage) {
		batch.Queue(readPage, s.next, s.to, s.limit).Query(s.page)
		if err := conn.SendBatch(t.life, batch).Close(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(t.life, requestTimeout)
	defer cancel()
	_, _ = conn.Exec(ctx, `ROLLBACK`) // the scan is whole either way
	return nil
}

func (s *scan) page(rows pgx.Rows) error {
	var key, value pgtype.DriverBytes
	count := 0
	for ; !s.done && rows.Next(); count++ {
		if err := rows.Scan(&key, &value); err != nil {
			return err
		}
		s.next = append(append(s.next[:0], key...), 0)
		s.begun, s.done = true, !s.visit(string(key), value)
	}
	s.done = s.done || count < s.limit
	return rows.Err()
}
