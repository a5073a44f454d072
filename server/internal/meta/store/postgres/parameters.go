package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

// libpqOnly has the parameters of libpq that pgx does not know, and would send to the database as
// settings. Some have a variable of the environment.
var libpqOnly = map[string]string{
	// These are carried out.
	"hostaddr": "PGHOSTADDR", "keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "",
	"tcp_user_timeout": "", "requiressl": "PGREQUIRESSL",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	// These are refused if they ask for anything. See [parameters.refuse].
	"gssencmode": "PGGSSENCMODE", "sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR", "requirepeer": "PGREQUIREPEER", "replication": "",
	"scram_client_key": "", "scram_server_key": "", "oauth_issuer": "", "oauth_client_id": "", "oauth_client_secret": "", "oauth_scope": "",
	// Nothing is less safe without these.
	"client_encoding": "", "fallback_application_name": "", "load_balance_hosts": "", "sslcompression": "", "sslkeylogfile": "",
	"gsslib": "", "gssdelegation": "",
}

// parameters are the values of those in libpqOnly.
type parameters map[string]string

// takeParameters removes them from the settings for the database.
func takeParameters(settings map[string]string) parameters {
	p := parameters{}
	for name, variable := range libpqOnly {
		value, given := settings[name]
		if !given && variable != "" {
			value = os.Getenv(variable)
		}
		p[name] = value
		delete(settings, name)
	}
	return p
}

var settingName = regexp.MustCompile(`^[\w.]+$`)

// apply carries the parameters out for one host.
func (p parameters) apply(c *pgconn.Config) error {
	for name := range c.RuntimeParams {
		if !settingName.MatchString(name) { // the database would repeat it in its error
			return errors.New("the store has a parameter whose name is not a word; write it as name=value")
		}
	}
	local := filepath.IsAbs(c.Host)
	if err := p.refuse(local); err != nil || local {
		return err
	}
	dialer, err := p.dialer()
	if err != nil {
		return err
	}
	c.DialFunc = dialer.DialContext
	return p.secure(c)
}

// refuse names a parameter that can't be carried out, and that the connection must not go without.
func (p parameters) refuse(local bool) error {
	if !slices.Contains([]string{"", "disable", "prefer", "require"}, p["gssencmode"]) {
		return badValue("gssencmode", "disable or prefer")
	}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		var reason string
		switch value := p[name]; {
		case value == "":
		case name == "gssencmode" && value == "require":
			reason = "pfs has no GSSAPI encryption; use sslmode=verify-full"
		case name == "sslcrl" || name == "sslcrldir":
			reason = "pfs checks no revocation lists; give sslrootcert only the certificates that you trust"
		case name == "requirepeer" && local: // libpq ignores it over TCP
			reason = "pfs does not check who owns a Unix socket; keep the socket in a folder that only PostgreSQL can write"
		case name == "replication" && !slices.Contains([]string{"0", "false", "off", "no"}, strings.ToLower(value)):
			reason = "pfs needs an ordinary connection"
		case strings.HasPrefix(name, "oauth_") || strings.HasPrefix(name, "scram_"):
			reason = "pfs logs in only with a password or a certificate"
		}
		if reason != "" {
			return fmt.Errorf("the store's %s is not supported: %s", describe(name), reason)
		}
	}
	return nil
}

func describe(name string) string {
	if variable := libpqOnly[name]; variable != "" {
		return fmt.Sprintf("%s (or $%s)", name, variable)
	}
	return name
}

func badValue(name, want string) error {
	return fmt.Errorf("the store's %s must be %s", describe(name), want)
}

func (p parameters) dialer() (*net.Dialer, error) {
	var failures []error
	number := func(name string, unset, most int) int {
		if p[name] == "" {
			return unset
		}
		n, err := strconv.Atoi(strings.TrimSpace(p[name]))
		if err != nil || n < 0 || n > most {
			failures = append(failures, badValue(name, fmt.Sprint("a whole number from 0 to ", most)))
		}
		return n
	}
	// To libpq 0 is the system's value. To Go that is a negative one, and 0 is Go's own.
	tuning := func(name string, most int) int {
		if n := number(name, 0, most); n != 0 || p[name] == "" {
			return n
		}
		return -1
	}
	// The bounds are those of Linux.
	d := &net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   number("keepalives", 1, 1) != 0,
		Idle:     time.Duration(tuning("keepalives_idle", 32767)) * time.Second,
		Interval: time.Duration(tuning("keepalives_interval", 32767)) * time.Second,
		Count:    tuning("keepalives_count", 127),
	}}
	if millis := number("tcp_user_timeout", 0, 1<<31-1); millis > 0 {
		d.Control = func(_, _ string, socket syscall.RawConn) (err error) {
			failure := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, millis) })
			return errors.Join(failure, err)
		}
	}
	return d, errors.Join(failures...)
}

var tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// secure carries out the parameters of TLS.
func (p parameters) secure(c *pgconn.Config) error {
	var bounds [2]uint16
	for i, name := range []string{"ssl_min_protocol_version", "ssl_max_protocol_version"} {
		var known bool
		if bounds[i], known = tlsVersions[strings.ToLower(p[name])]; !known {
			return badValue(name, "TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")
		}
	}
	if bounds[1] != 0 && bounds[0] > bounds[1] {
		return badValue("ssl_max_protocol_version", "no lower than ssl_min_protocol_version")
	}
	if !slices.Contains([]string{"", "0", "1"}, p["requiressl"]) {
		return badValue("requiressl", "0 or 1")
	}
	// sslmode gives one way to connect or two, of which at most one has TLS.
	secure := c.TLSConfig
	if secure == nil && len(c.Fallbacks) > 0 {
		secure = c.Fallbacks[0].TLSConfig
	}
	if secure != nil {
		secure.MinVersion, secure.MaxVersion = bounds[0], bounds[1]
	}
	if p["requiressl"] == "1" {
		if c.TLSConfig, c.Fallbacks = secure, nil; secure == nil {
			return badValue("requiressl", "0 with sslmode=disable")
		}
	}
	return nil
}
