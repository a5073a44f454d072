package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const example = "postgres://pfs@db1,db2/pfs"

var errPassword = errors.New("the store's URL holds a password, which other users can see in the list of processes; " +
	"take it out, and put it in the file that PGPASSFILE names, or in PGPASSWORD")

// parseURL never repeats what was typed, since a mistyped URL may hide a password anywhere.
func parseURL(typed string) (*pgxpool.Config, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(typed), "://")
	if !ok || !slices.Contains([]string{"postgres", "postgresql"}, strings.ToLower(scheme)) {
		return nil, errors.New("the store must be a PostgreSQL URL, such as " + example)
	}
	if holdsPassword(rest) {
		return nil, errPassword
	}
	config, err := pgxpool.ParseConfig("postgres://" + rest)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = ""
		return nil, fmt.Errorf("the store's URL is wrong: %s; write it as %s", strings.TrimPrefix(e.Error(), "cannot parse ``: "), example)
	}
	return config, err
}

// holdsPassword also finds one whose slashes and question marks are not escaped.
func holdsPassword(rest string) bool {
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.Contains(rest[:at], ":") {
		return true
	}
	_, query, _ := strings.Cut(rest, "?")
	for pair := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if plain, err := url.PathUnescape(name); err == nil {
			name = plain
		}
		if strings.Contains(strings.ToLower(name), "password") {
			return true
		}
	}
	return false
}

// splitHosts returns a configuration for each host. Left to pgx, every new
// connection would first wait for the hosts that are down.
func splitHosts(all *pgxpool.Config) (each []*pgxpool.Config) {
	c := all.ConnConfig
	first := &pgconn.FallbackConfig{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}
	var last *pgconn.Config
	for _, way := range append([]*pgconn.FallbackConfig{first}, c.Fallbacks...) {
		// A host may come twice: with TLS and without.
		if last != nil && last.Host == way.Host && last.Port == way.Port {
			last.Fallbacks = append(last.Fallbacks, way)
			continue
		}
		one := all.Copy()
		each, last = append(each, one), &one.ConnConfig.Config
		last.Host, last.Port, last.TLSConfig, last.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
	}
	return each
}
