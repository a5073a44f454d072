package postgres

import (
	"context"
	"errors"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// readers is more than all long scans can hold together, so one is always left for a Get.
const readers = 16

// settings override the database's and the URL's.
var settings = map[string]string{
	"application_name":              "pfsd",
	"synchronous_commit":            "on",
	"default_transaction_isolation": "read committed",
	"client_min_messages":           "warning",
	// A scan for a backup is as slow as whoever takes it.
	"statement_timeout":                   "0",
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
	conn.ConnectTimeout, conn.ValidateConnect = requestTimeout, pgconn.ValidateConnectTargetSessionAttrsReadWrite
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

// hasStandby is what a statement given to commit returns.
const hasStandby = `current_setting('synchronous_standby_names') <> ''`

var errFenced = errors.New("another server has taken over, or the database has lost commits")

// commit runs a statement as a transaction, in one round trip. The statement
// returns no row if it was fenced. After any other error the outcome is unknown.
func (h *host) commit(ctx context.Context, sql string, args ...any) (replicated bool, err error) {
	conn, err := h.writer.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	notes := conn.Conn().PgConn().CustomData()
	delete(notes, warning)
	err = conn.QueryRow(ctx, sql, args...).Scan(&replicated)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, errFenced
	}
	// If the wait for the standby is cancelled, PostgreSQL warns and reports success.
	if text, warned := notes[warning].(string); warned && err == nil && replicated {
		err = errors.New(text)
	}
	return replicated, err
}
