package postgres

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/internal/wire"
)

func TestFormat(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	url := pair.URL(pair.NewDatabase())
	first, _ := take(t, url, long)
	expect.Equal(t, "the format of new tables", first.Format(), wire.FirstFormat)
	check(t, first.Close())

	// An older rival sees that the term is free, and stalls before it takes it.
	rival, err := Open(url, long, zap.NewNop())
	check(t, err)
	defer rival.Close()
	seen, err := rival.observe(t.Context())
	check(t, err)
	old, err := pgx.Connect(t.Context(), url+"&target_session_attrs=read-write&application_name=pfsd")
	check(t, err)
	defer old.Close(t.Context())
	_, err = old.Exec(t.Context(), `SELECT format, holder, beat, lease FROM pfs_term WHERE one`)
	check(t, err)

	term, _ := take(t, url, long)
	standbys, err := term.Standbys(t.Context())
	check(t, err)
	if len(standbys) != 2 || standbys[0].Format != wire.FirstFormat || standbys[1].Format != wire.NewestFormat || standbys[1].Version == "" {
		t.Errorf("the standbys are %v, want one of each format", standbys)
	}
	check(t, errors.Join(term.RaiseFormat(2), term.RaiseFormat(1), put(term, "new"), term.Close()))
	_, err = rival.replace(t.Context(), seen)
	expect.Error(t, "taking the term by what was seen at format 1", err, errFenced)

	term, _ = take(t, url, long)
	expect.Equal(t, "the format", term.Format(), 2)
	wantValue(t, term, "new")
	check(t, term.RaiseFormat(wire.NewestFormat+1))
	_, err = rival.observe(t.Context())
	expect.Error(t, "tables of a newer format", err, errFormat)
}
