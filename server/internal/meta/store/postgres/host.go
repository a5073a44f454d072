package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// readers bounds the reads that are under way at once.
const readers = 16

// settings override the database's and the URL's.
var settings = map[string]string{
	"application_name":              "pfsd",
	"synchronous_commit":            "on",
	"default_transaction_isolation": "read committed",
	"client_min_messages":           "warning",
	// The lease decides how long a request may take. A site's limits could only make a commit fail
	// that would have succeeded. See also laterTimeouts.
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_in_transaction_session_timeout": "0",
	// Every statement is planned once, and follows an index however small its table was then.
	"plan_cache_mode":   "force_generic_plan",
	"enable_seqscan":    "off",
	"enable_bitmapscan": "off",
	"jit":               "off",
	// The database drops the locks and snapshots of a server that is cut off.
	"tcp_keepalives_idle":     "4",
	"tcp_keepalives_interval": "1",
	"tcp_keepalives_count":    "4",
	"tcp_user_timeout":        "8000",
}

// laterTimeouts are turned off too, from the version of PostgreSQL that brought each.
// An older one would refuse a connection that names them.
var laterTimeouts = []struct {
	name  string
	since int
}{{"transaction_timeout", 17}, {"idle_session_timeout", 14}}

// admit readies a new connection, and refuses one to a standby.
func admit(ctx context.Context, c *pgconn.PgConn) error {
	var version int
	if _, err := fmt.Sscanf(c.ParameterStatus("server_version"), "%d", &version); err != nil {
		return fmt.Errorf("the database does not give its version: %w", err)
	}
	var sql string
	for _, timeout := range laterTimeouts {
		if version >= timeout.since {
			sql += "SET " + timeout.name + " = 0;"
		}
	}
	if err := c.Exec(ctx, sql).Close(); err != nil {
		return err
	}
	return pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, c)
}

// A host is one server of the database. Only a primary accepts connections.
type host struct {
	addr string
	// A beat never waits for a reader's connection.
	writer, readers *pgxpool.Pool
}

func newHost(c *pgxpool.Config) (h *host, err error) {
	h = new(host)
	conn := c.ConnConfig
	_, h.addr = pgconn.NetworkAddress(conn.Host, conn.Port)
	maps.Copy(conn.RuntimeParams, settings)
	conn.ConnectTimeout, conn.ValidateConnect = min(cmp.Or(conn.ConnectTimeout, requestTimeout), requestTimeout), admit
	conn.OnNotice = func(c *pgconn.PgConn, n *pgconn.Notice) { c.CustomData()[warning] = n.Message }
	c.MinConns, c.MaxConns, c.PingTimeout = 0, readers, requestTimeout
	one := c.Copy()
	// The second stands in while a broken connection is being closed.
	one.MaxConns, one.ShouldPing = 2, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	if h.writer, err = pgxpool.NewWithConfig(context.Background(), one); err != nil {
		return nil, err
	}
	if h.readers, err = pgxpool.NewWithConfig(context.Background(), c); err != nil {
		h.writer.Close()
		return nil, err
	}
	return h, nil
}

func (h *host) close() {
	h.writer.Close()
	h.readers.Close()
}

// warning is where a connection keeps the last that it got.
const warning = "warning"

var errFenced = errors.New("another server has taken over, or the database has lost commits")

// commit runs a statement as a transaction, in one round trip. The statement returns
// standbyNames, or no row if it was fenced. After any other error the outcome is unknown.
func (h *host) commit(ctx context.Context, sql string, args ...any) (standbys string, err error) {
	conn, err := h.writer.Acquire(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Release()
	notes := conn.Conn().PgConn().CustomData()
	delete(notes, warning)
	err = conn.QueryRow(ctx, sql, args...).Scan(&standbys)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", errFenced
	}
	// If the wait for the standby is cancelled, PostgreSQL warns and reports success.
	if text, warned := notes[warning].(string); warned && err == nil && standbys != "" {
		err = errors.New(text)
	}
	return standbys, err
}
