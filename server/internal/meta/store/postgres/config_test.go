package postgres

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
)

func mustParse(t *testing.T, typed string) []*pgxpool.Config {
	t.Helper()
	configs, err := parseStore(typed)
	check(t, err)
	return configs
}

func writeFile(t *testing.T, path, text string) string {
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestRefusalsNameTheCauseAndNoPassword(t *testing.T) {
	for typed, want := range map[string]string{
		"postgres://pfs%3Asesame@db/pfs":                   "holds a password",
		"postgres://db/pfs password=sesame":                "holds a password",
		"postgres://db/pfs?oauth_client_secret=sesame":     "holds a password",
		"postgres://db/pfs?scram_client_key=sesame":        "holds a password",
		"host=db Password = 'sesame'":                      "holds a password",
		"dbname=postgres://pfs:sesame@db/pfs":              "holds a password",
		"pfs:sesame@db/pfs?sslmode=require":                "must be a PostgreSQL URL",
		"host=db sesame user=pfs":                          "failed to parse as keyword/value",
		"host=db pfs:sesame/x=1":                           "not a word",
		"postgres://db/pfs?pwd=sesame%":                    "invalid percent-encoded token",
		"postgres://db/pfs?gssencmode=require":             "gssencmode (or $PGGSSENCMODE) is not supported",
		"host=/run gssencmode=require":                     "gssencmode (or $PGGSSENCMODE) is not supported",
		"postgres://db/pfs?gssencmode=Require":             "gssencmode (or $PGGSSENCMODE) must be",
		"postgres://db/pfs?sslcrl=/crl":                    "sslcrl (or $PGSSLCRL) is not supported",
		"host=db sslcrldir=/crls":                          "sslcrldir (or $PGSSLCRLDIR) is not supported",
		"host=/run requirepeer=postgres":                   "requirepeer",
		"host=db replication=database":                     "replication is not supported",
		"host=db oauth_issuer=sesame":                      "oauth_issuer is not supported",
		"host=db keepalives_idle=sesame":                   "keepalives_idle must be a whole number",
		"host=db keepalives_count=128":                     "from 0 to 127",
		"host=db hostaddr=sesame":                          "numeric addresses",
		"host=a,b hostaddr=127.0.0.1":                      "2 hosts and 1 addresses",
		"host=db requiressl=1 sslmode=disable":             "requiressl",
		"host=db ssl_min_protocol_version=SSLv3":           "ssl_min_protocol_version",
		"host=db ssl_min_protocol_version=TLSv1.3 " + tls2: "no lower than",
	} {
		if _, err := parseStore(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gives %v, want %q and no password", typed, err, want)
		}
	}
	t.Setenv("PGGSSENCMODE", "require")
	if _, err := parseStore(example); err == nil {
		t.Error("PGGSSENCMODE=require is ignored")
	}
	mustParse(t, example+"?gssencmode=disable")
}

const tls2 = "ssl_max_protocol_version=TLSv1.2"

func TestEachHostHasItsOwnPassword(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PGPASSWORD", "")
	t.Setenv("PGPASSFILE", writeFile(t, filepath.Join(dir, "pgpass"),
		"db1:1:pfs:pfs:one\ndb2:2:pfs:pfs:two\n127.0.0.1:1:pfs:pfs:three\n\\:\\:1:2:pfs:pfs:four\n"))
	t.Setenv("PGSERVICEFILE", writeFile(t, filepath.Join(dir, "services"), "[lab]\nhost=db1,db2\nport=1,2\nuser=pfs\nkeepalives_idle=9\n"))
	const byName, byAddress = "db1:1 one, db2:2 two", "127.0.0.1:1 three, ::1:2 four"
	for typed, want := range map[string]string{
		"postgres://pfs@db1:1,db2:2/pfs":                        byName,
		"postgres://pfs@db1:1,db2:2?":                           byName,
		"postgres://pfs@db1:1,db2:2/pfs?hostaddr=127.0.0.1,::1": byName,
		"host=db1,db2 port = '1,2' user=pfs options=":           byName,
		"service=lab":                              byName,
		"postgres://pfs@127.0.0.1:1,[::1]:2/pfs":   byAddress,
		"hostaddr=127.0.0.1,::1 port=1,2 user=pfs": byAddress,
		"postgres://pfs@db1:1,db1:1,db1:2/pfs":     "db1:1 one, db1:1 one, db1:2 ",
	} {
		var got []string
		for _, c := range mustParse(t, typed) {
			got = append(got, fmt.Sprintf("%s:%d %s", c.ConnConfig.Host, c.ConnConfig.Port, c.ConnConfig.Password))
		}
		expect.Equal(t, typed, strings.Join(got, ", "), want)
	}
}

func TestTLSParameters(t *testing.T) {
	for _, mode := range []string{"allow", "prefer", "verify-full"} {
		c := mustParse(t, "host=db hostaddr=127.0.0.1 requiressl=1 ssl_min_protocol_version=TLSv1.3 sslmode="+mode)[0].ConnConfig
		if s := c.TLSConfig; s == nil || len(c.Fallbacks) > 0 || s.MinVersion != tls.VersionTLS13 || s.ServerName != "db" {
			t.Errorf("sslmode=%s gives %+v, and the fallbacks %v", mode, s, c.Fallbacks)
		}
	}
}

func TestConnections(t *testing.T) {
	t.Parallel()
	pair := pgtest.Start(t)
	name := pair.NewDatabase()
	_, standbyPort, _ := net.SplitHostPort(pair.Standby.Addr())
	_, port, _ := net.SplitHostPort(pair.Primary.Addr())
	passfile := writeFile(t, filepath.Join(t.TempDir(), "pgpass"), "standby.invalid:*:*:pfs:wrong\nprimary.invalid:*:*:pfs:"+pair.Password+"\n")
	keywords := fmt.Sprintf("host=standby.invalid,primary.invalid hostaddr=127.0.0.1,127.0.0.1 port=%s,%s user=pfs dbname=%s passfile=%s ", standbyPort, port, name, passfile) +
		"keepalives=1 keepalives_idle=7 keepalives_interval=3 keepalives_count=5 tcp_user_timeout=45000 connect_timeout=30 gssencmode=prefer " +
		"gsslib=gssapi gssdelegation=0 krbsrvname=postgres sslmode=prefer sslcompression=0 sslsni=1 sslcrl='' requiressl=0 requirepeer=postgres " +
		"client_encoding=auto fallback_application_name=x load_balance_hosts=random replication=off target_session_attrs=read-write " +
		"channel_binding=prefer require_auth=scram-sha-256 options='-cwork_mem=5MB' " + tls2
	url := "postgres://?" + strings.Join(strings.Fields(strings.NewReplacer("'", "", "mem=", "mem%3D").Replace(keywords)), "&")
	for _, typed := range []string{keywords, url} {
		term, _ := take(t, typed, long)
		check(t, put(term, "connected"))
		conn, err := term.host.readers.Acquire(t.Context())
		check(t, err)
		socket, err := conn.Conn().PgConn().Conn().(*net.TCPConn).SyscallConn()
		check(t, err)
		check(t, socket.Control(func(fd uintptr) {
			for option, want := range map[int]int{unix.TCP_KEEPIDLE: 7, unix.TCP_KEEPINTVL: 3, unix.TCP_KEEPCNT: 5, unix.TCP_USER_TIMEOUT: 45000} {
				if got, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, option); got != want {
					t.Errorf("the socket's option %d is %d, %v; want %d", option, got, err, want)
				}
			}
		}))
		conn.Release()
		check(t, term.Close())
	}

	term, _ := take(t, keywords, long)
	pair.Primary.Exec(name, "ALTER ROLE pfs PASSWORD 'changed'")
	writeFile(t, passfile, "*:*:*:pfs:changed\n")
	term.host.readers.Reset()
	term.patience = short
	wantValue(t, term, "connected")
}
