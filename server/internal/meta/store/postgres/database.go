// Package postgres keeps a store in PostgreSQL, for one server at a time.
//
// The table pfs_records has the keys and values. The one row of pfs_term names
// the holder of the store, and counts its beats. Every commit is a beat, and
// happens only if the row still names the committer.
//
// No two clocks are ever compared, and the database's is not used at all. The
// holder trusts its term for a little less than a lease after it sent its last
// acknowledged beat. A rival must see the same beat for a whole lease, and then
// replaces it only if it is still the same. An acknowledged beat has reached the
// synchronous standby, so this also holds when that is promoted.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// The lock keeps servers that start together from making the tables twice. Its
// number is "pfs" in ASCII.
const createTables = `
	SELECT pg_advisory_xact_lock(7366259);
	CREATE TABLE IF NOT EXISTS pfs_records (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 85);
	CREATE TABLE IF NOT EXISTS pfs_term (
		one boolean PRIMARY KEY CHECK (one), format integer NOT NULL,
		holder text NOT NULL, beat bigint NOT NULL, lease interval NOT NULL);
	INSERT INTO pfs_term VALUES (true, 1, '', 0, '0') ON CONFLICT DO NOTHING`

// requestTimeout bounds one request, where no lease does.
const requestTimeout = 5 * time.Second

// A Database is where the store is. Its methods, and its terms, come one at a time.
type Database struct {
	hosts []*host // the one that last worked comes first
	lease time.Duration
	log   *zap.Logger
	away  logonce.Spell
	// last names this process's latest term, which need not be waited out.
	last string
	// signature shows this server to the active one. See [Term.Standbys].
	signature string
}

// Open returns the database that a URL or libpq's keywords name, without connecting.
// A term of this process ends if it can't commit for about a lease.
func Open(url string, lease time.Duration, log *zap.Logger) (*Database, error) {
	configs, err := parseStore(url)
	if err != nil {
		return nil, err
	}
	d := &Database{lease: lease, log: log, signature: newSignature()}
	for _, c := range configs {
		h, err := newHost(c)
		if err != nil {
			d.Close()
			return nil, err
		}
		d.hosts = append(d.hosts, h)
	}
	return d, nil
}

// Trouble returns what keeps Take waiting, other than a rival's term. Any goroutine may call it.
func (d *Database) Trouble() error { return d.away.Err() }

// Close closes the connections. Any term must be closed first.
func (d *Database) Close() {
	for _, h := range d.hosts {
		h.close()
	}
}

// Empty reports whether the store has no keys.
func (d *Database) Empty(ctx context.Context) (empty bool, err error) {
	if _, err := d.observe(ctx); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = d.hosts[0].writer.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM pfs_records)`).Scan(&empty)
	return empty, err
}

// A claim is the row of pfs_term.
type claim struct {
	format uint32
	holder string
	beat   int64
	lease  time.Duration
}

// observe finds the primary, puts it first among the hosts, and reads its claim.
func (d *Database) observe(ctx context.Context) (claim, error) {
	var failures []error
	for range d.hosts {
		c, err := d.hosts[0].readClaim(ctx, d.signature)
		if err == nil {
			return c, nil
		}
		failures = append(failures, fmt.Errorf("PostgreSQL at %s: %w", d.hosts[0].addr, err))
		d.passOver()
	}
	if i := slices.IndexFunc(failures, Refused); i >= 0 {
		return claim{}, fmt.Errorf("%w; check --store, the role's rights, and its password in PGPASSFILE or PGPASSWORD", failures[i])
	}
	return claim{}, errors.Join(failures...)
}

// passOver makes the first host the last.
func (d *Database) passOver() { d.hosts = append(d.hosts[1:], d.hosts[0]) }

var errFormat = errors.New("the tables are of a newer pfs; upgrade this one")

func (h *host) readClaim(ctx context.Context, signature string) (c claim, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	read := func() error {
		return h.writer.QueryRow(ctx, selectClaim+signature).Scan(&c.format, &c.holder, &c.beat, &c.lease)
	}
	const undefinedTable = "42P01"
	if err = read(); sqlState(err) == undefinedTable || errors.Is(err, pgx.ErrNoRows) {
		if _, err = h.writer.Exec(ctx, createTables); err == nil {
			err = read()
		}
	}
	if err == nil && c.format > wire.NewestFormat {
		err = errFormat
	}
	return c, err
}

// Refused reports whether an error is one that waiting will not cure.
func Refused(err error) bool {
	if state := sqlState(err); state != "" {
		// The role or its password, the database, the schema, and rights.
		return slices.Contains([]string{"28", "3D", "3F", "42"}, state[:2])
	}
	return errors.Is(err, errFormat)
}

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && len(e.Code) == 5 {
		return e.Code
	}
	return ""
}
