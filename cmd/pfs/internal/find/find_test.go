package find

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestOnlyOptionsAreRespelled(t *testing.T) {
	for typed, want := range map[string]string{
		"find . -name *.o -type f -print0": "find . --name *.o --type f --print0",
		"find . -name -delete":             "find . --name -delete",
		"find --iname -delete -delete .":   "find --iname -delete --delete .",
		"find --name=x -delete -- -delete": "find --name=x --delete -- -delete",
		"cp -name x":                       "cp -name x",
	} {
		args, refusal := Respell(strings.Fields(typed))
		expect.NoError(t, refusal)
		expect.Equal(t, typed, strings.Join(args, " "), want)
	}
}

func TestPatternsMeanWhatTheyDoToFind(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		matches       bool
	}{{"[!a]x", "bx", true}, {"[!a]x", "ax", false}, {`\[!a]`, "[!a]", true}, {"[a[!]", "!", true}, {"[a[!]", "^", false}, {"*", ".hidden", true}} {
		var made conditions
		expect.NoError(t, made.pattern(false)(c.pattern))
		matches, err := path.Match(string(made.made.Names[0].Text), c.name)
		expect.NoError(t, err)
		expect.Equal(t, fmt.Sprint("whether ", c.pattern, " matches ", c.name), matches, c.matches)
	}
}

func TestTimesAreAgesOrDates(t *testing.T) {
	c := conditions{now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
	for typed, want := range map[string]time.Time{
		"1w2d": time.Date(2026, 2, 20, 0, 0, 0, 0, time.UTC), "2026-01-31 18:00": time.Date(2026, 1, 31, 18, 0, 0, 0, time.Local),
		"2026-01-31T18:00:00+01:00": time.Date(2026, 1, 31, 17, 0, 0, 0, time.UTC),
	} {
		got, err := c.parseTime(typed)
		expect.NoError(t, err)
		expect.Equal(t, typed, got, want.UnixNano())
	}
	for _, typed := range []string{"", "30", "-30d", "6M", "1y", "2026-02-30", "9999-01-01", "99999999w"} {
		_, err := c.parseTime(typed)
		expect.Error(t, typed, err, cli.ErrTime)
	}
}
