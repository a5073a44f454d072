package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/pfs/pfs/server/internal/meta/store"
)

// A page ends after $3 rows, or with the row that brings its values to $4 bytes.
const readPage = `
	SELECT key, value FROM (
		SELECT key, value, sum(octet_length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) AS total
		FROM pfs_records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3
	) page WHERE total - octet_length(value) < $4 ORDER BY key`

const (
	// The first page of a scan is enough for one reply to a listing. Later ones grow.
	firstPage, largestPage = 520, 8 << 10
	pageBytes              = 2 << 20
	// pageTimeout is enough for a page whose rows are all over a slow disk.
	pageTimeout = 30 * time.Second
)

// Scan reads each page in a transaction of its own, and a [snapshot] makes them show one moment.
// One transaction for the whole scan would keep the database from dropping old versions of the
// row in pfs_term, and every commit would have to go through them all. It would also be lost
// with its connection, whereas a page can be read again.
func (t *Term) Scan(from, to string, visit func(key string, value []byte) bool) error {
	s := t.snapshots.open(from, to)
	defer t.snapshots.close(s)
	for limit := firstPage; from < to; {
		var p page
		err := t.retry(func() (err error) {
			if p, err = t.readPage(from, to, limit); err != nil {
				limit = min(limit, firstPage)
			}
			return err
		})
		more := false
		if err == nil {
			more, err = s.show(p, visit)
		}
		if err != nil {
			return t.scanFailure(err)
		}
		if !more {
			break
		}
		from, limit = p.end, min(4*len(p.records), largestPage)
	}
	return nil
}

func (t *Term) scanFailure(cause error) error {
	if err := t.Held(); err != nil {
		return err
	}
	return fmt.Errorf("%w: %w", store.ErrScanFailed, cause)
}

// A page has all the records from some key up to end, as the database had them when it was read.
type page struct {
	records []record
	end     string
}

func (t *Term) readPage(from, to string, limit int) (page, error) {
	ctx, cancel := context.WithTimeout(t.life, pageTimeout)
	defer cancel()
	records, err := t.readRecords(ctx, t.host.readers, readPage, []byte(from), []byte(to), limit, pageBytes)
	size := 0
	for _, r := range records {
		size += len(r.value)
	}
	if len(records) == limit || size >= pageBytes {
		to = records[len(records)-1].key + "\x00"
	}
	return page{records, to}, err
}
