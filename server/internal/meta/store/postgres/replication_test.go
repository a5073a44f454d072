package postgres

import (
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
)

func TestReplicationRisks(t *testing.T) {
	for setting, want := range map[string]string{
		"":                     "no synchronous standby",
		"*":                    "'ANY 1 (*)'",
		`"*"`:                  `'ANY 1 ("*")'`,
		"db2,db3":              "'ANY 1 (db2, db3)'",
		"any1, db3":            "'ANY 1 (any1, db3)'",
		"2 (a, b, c)":          "'ANY 2 (a, b, c)'",
		"first 2 (*)":          "'ANY 2 (*)'",
		`FIRST 1 ("a, ""b",c)`: `'ANY 1 ("a, ""b", c)'`,
		"ANY 1 (*)":            "",
		" any 2(a,b,c) ":       "",
		"db2":                  "",
		`"db2, the other"`:     "",
		"2 (a,b)":              "",
	} {
		if got := replicationRisk(setting); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("the risk of %q is %q, want %q", setting, got, want)
		}
	}
}

func TestFrozenStandby(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	name, second := pair.NewDatabase(), pair.AddStandby()
	term, logs := take(t, pair.URL(name), long)
	for _, standby := range []*pgtest.Server{pair.Standby, second} {
		thaw := standby.FreezeReceiver()
		check(t, put(term, "with one standby frozen"))
		thaw()
	}
	expect.Equal(t, "the risk with the manual's setting", term.Risk(), "")

	set := func(names string) {
		pair.Primary.Exec("postgres", "ALTER SYSTEM SET synchronous_standby_names = '"+names+"'")
		pair.Primary.Exec("postgres", "SELECT pg_reload_conf()")
		await(t, "the setting to hold", func() bool { return put(term, names) == nil && *term.standbyNames.Load() == names })
	}
	set("*")
	check(t, put(term, "again"))
	expect.Text(t, term.Risk(), "one frozen standby stops the cluster", "ANY 1 (*)")
	set("ANY 1 (*)")
	if all := logs.All(); len(all) != 2 || !strings.Contains(all[0].Message, "ANY 1 (*)") || !strings.Contains(all[1].Message, "sound now") {
		t.Errorf("the log is %v, want one warning and its end", all)
	}
}
