package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const example = "postgres://pfs@db1,db2/pfs"

var (
	errForm     = errors.New(`the store must be a PostgreSQL URL, such as ` + example + `, or keywords, such as "host=db1,db2 user=pfs"`)
	errPassword = errors.New("the store holds a password, which other users can see in the list of processes; it must be a PostgreSQL URL " +
		"or keywords without one, so put it in the file that PGPASSFILE names, or in PGPASSWORD")

	secretName = `(?:password|secret|scram_\w+_key)`
	// In keywords a password may also be part of a value that is a URL.
	secretKeyword   = regexp.MustCompile(`(?i)` + secretName + `\s*=|:\S*@`)
	secretParameter = regexp.MustCompile(`(?i)` + secretName)
	firstKeyword    = regexp.MustCompile(`^\w+\s*=`)
	lastIsEmpty     = regexp.MustCompile(`(?:^|\s)\w+\s*=$`)
)

// A connString is what --store says, as a URL or as libpq's keywords. Its errors never repeat
// what was typed, since a mistyped one may hide a password anywhere.
type connString struct {
	text  string
	isURL bool
}

func newConnString(typed string) (connString, error) {
	typed = strings.TrimSpace(typed)
	scheme, rest, isURL := strings.Cut(typed, "://")
	switch {
	case isURL && slices.Contains([]string{"postgres", "postgresql"}, strings.ToLower(scheme)):
		if holdsPassword(rest) {
			return connString{}, errPassword
		}
		return connString{text: "postgres://" + strings.TrimRight(rest, "?&"), isURL: true}, nil
	case !firstKeyword.MatchString(typed) || strings.HasSuffix(typed, `\`):
		return connString{}, errForm
	case secretKeyword.MatchString(typed):
		return connString{}, errPassword
	case lastIsEmpty.MatchString(typed):
		typed += "''" // or else it would take the next keyword for its value
	}
	return connString{text: typed}, nil
}

// holdsPassword also finds one whose slashes and question marks are not escaped.
func holdsPassword(rest string) bool {
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.Contains(unescape(rest[:at]), ":") {
		return true
	}
	_, query, _ := strings.Cut(rest, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if name, _, _ := strings.Cut(pair, "="); secretParameter.MatchString(unescape(name)) {
			return true
		}
	}
	// Keywords may have been typed after a URL.
	return secretKeyword.MatchString(unescape(rest))
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// with returns s with one parameter set, whatever s or the environment says of it.
func (s connString) with(name, value string) connString {
	switch {
	case !s.isURL:
		s.text += fmt.Sprintf(" %s='%s'", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
		return s
	case strings.Contains(s.text, "?"):
		s.text += "&"
	default:
		s.text += "?"
	}
	s.text += name + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	return s
}

// parse also reads the environment, and the files of services, passwords and certificates.
func (s connString) parse() (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(s.text)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = ""
		cause := strings.TrimPrefix(e.Error(), "cannot parse ``: ")
		if strings.HasPrefix(cause, "failed to parse as") {
			cause, _, _ = strings.Cut(cause, `"`) // the rest quotes the text
			cause = strings.TrimRight(strings.Replace(cause, " (", ": ", 1), ": )")
		}
		return nil, fmt.Errorf("the store is wrong: %s; write it as %s?sslmode=require", cause, example)
	}
	return config, err
}
