package postgres

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseStore returns a configuration for each host that --store names. Left to pgx, every new
// connection would first wait for the hosts that are down, and all would get the first one's password.
func parseStore(typed string) (each []*pgxpool.Config, err error) {
	s, err := newConnString(typed)
	if err != nil {
		return nil, err
	}
	// With hostaddr there may be several ports and no hosts, so the ports are left for later.
	named, err := s.with("port", "5432").listHosts()
	if err != nil {
		return nil, err
	}
	names, addrs, err := pairHosts(named.hosts, takeParameters(named.config.RuntimeParams)["hostaddr"])
	if err != nil {
		return nil, err
	}
	all, err := s.with("host", strings.Join(names, ",")).listHosts()
	if err != nil {
		return nil, err
	}
	if all.config.Database == "" { // the file of passwords is searched by the name that this stands for
		s = s.with("dbname", all.config.User)
	}
	for i, name := range names {
		config, err := s.with("host", name).with("port", fmt.Sprint(all.ports[i])).configure(addrs[i])
		if err != nil {
			return nil, err
		}
		each = append(each, config)
	}
	return each, nil
}

type hostList struct {
	hosts  []string
	ports  []uint16
	config *pgx.ConnConfig
}

func (s connString) listHosts() (hostList, error) {
	// Otherwise a host may come twice: with TLS and without.
	config, err := s.with("sslmode", "disable").parse()
	if err != nil {
		return hostList{}, err
	}
	c := config.ConnConfig
	list := hostList{[]string{c.Host}, []uint16{c.Port}, c}
	for _, f := range c.Fallbacks {
		list.hosts, list.ports = append(list.hosts, f.Host), append(list.ports, f.Port)
	}
	return list, nil
}

// pairHosts gives each host its entry of hostaddr, which may be empty. An address stands in for a
// name that was left out, which pgx has turned into the folder of a Unix socket.
func pairHosts(hosts []string, hostaddr string) (names, addrs []string, err error) {
	if hostaddr == "" {
		return hosts, make([]string, len(hosts)), nil
	}
	addrs = strings.Split(hostaddr, ",")
	if len(hosts) == 1 && filepath.IsAbs(hosts[0]) {
		hosts = make([]string, len(addrs))
	}
	if len(hosts) != len(addrs) {
		return nil, nil, fmt.Errorf("the store has %d hosts and %d addresses in hostaddr; give one for each", len(hosts), len(addrs))
	}
	for i, addr := range addrs {
		if addr == "" {
			continue
		}
		if _, err := netip.ParseAddr(addr); err != nil {
			return nil, nil, badValue("hostaddr", "numeric addresses with commas between them")
		}
		if hosts[i] == "" || filepath.IsAbs(hosts[i]) {
			hosts[i] = addr
		}
	}
	return hosts, addrs, nil
}

// configure returns the configuration of the one host that s names, which is at addr unless that is empty.
func (s connString) configure(addr string) (*pgxpool.Config, error) {
	config, err := s.parse()
	if err != nil {
		return nil, err
	}
	conn := &config.ConnConfig.Config
	if err := takeParameters(conn.RuntimeParams).apply(conn); err != nil {
		return nil, err
	}
	if addr != "" {
		conn.LookupFunc = func(context.Context, string) ([]string, error) { return []string{addr}, nil }
	}
	// As with libpq, a new password in the file takes no restart.
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		if now, err := pgconn.ParseConfig(s.text); err == nil {
			c.Password = cmp.Or(now.Password, c.Password)
		}
		return nil
	}
	return config, nil
}
