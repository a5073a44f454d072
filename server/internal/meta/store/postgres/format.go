package postgres

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pfs/pfs/internal/telemetry/version"
	"github.com/pfs/pfs/internal/wire"
)

// This is a commit like any other, so the beat that an older rival saw at the old
// format is gone, and it can't take the term on the strength of that.
const raiseFormat = `
	UPDATE pfs_term SET beat = $3, format = greatest(format, $4) WHERE one AND holder = $1 AND beat >= $2 AND beat < $3
	RETURNING ` + standbyNames

// Format returns the format of the tables.
func (t *Term) Format() uint32 { return t.format.Load() }

// RaiseFormat durably shuts out the programs that don't know a format.
func (t *Term) RaiseFormat(format uint32) error {
	if t.Format() >= format {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.commit(raiseFormat, format)
	if err == nil {
		t.format.Store(format)
	}
	return err
}

// A server that stands by stores nothing, but keeps reading the claim, and PostgreSQL
// shows the last statement of each connection. So the server signs that statement
// with a comment. The first release sends it unsigned.
const (
	selectClaim   = `SELECT format, holder, beat, lease FROM pfs_term WHERE one`
	signatureText = " -- format %d, id %s version %s"
	listStandbys  = `
		SELECT DISTINCT coalesce(host(client_addr), ''), query FROM pg_stat_activity
		WHERE datname = current_database() AND application_name = 'pfsd' AND starts_with(query, $1) AND query <> $2
		ORDER BY 1, 2`
)

func newSignature() string {
	return fmt.Sprintf(signatureText, wire.NewestFormat, rand.Text(), version.String())
}

// Standbys returns the other servers that are waiting for the term. PostgreSQL
// hides those that connect under another role.
func (t *Term) Standbys(ctx context.Context) ([]*wire.Daemon, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	rows, err := t.host.readers.Query(ctx, listStandbys, selectClaim, selectClaim+t.signature)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*wire.Daemon, error) {
		var statement, id string
		d := &wire.Daemon{Format: wire.FirstFormat}
		err := row.Scan(&d.Addr, &statement)
		if err == nil && statement != selectClaim {
			_, err = fmt.Sscanf(statement, selectClaim+signatureText, &d.Format, &id, &d.Version)
		}
		return d, err
	})
}
