package settings

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The ports of an address that names none.
const (
	MetaPort = 3334
	IOPort   = 3335
)

var (
	hostName = regexp.MustCompile(`^[\w.-]*$`)
	number   = regexp.MustCompile(`^\d+$`)
)

// MetaAddrs is [Addr] for the metadata servers of one cluster, with commas between them.
func MetaAddrs(typed string) (string, error) {
	var addrs []string
	for one := range strings.SplitSeq(typed, ",") {
		if strings.TrimSpace(one) == "" {
			continue
		}
		addr, err := Addr(one, MetaPort)
		if err != nil {
			return "", err
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return "", fmt.Errorf("%q names no metadata server; write it as host:port, such as head:%d", typed, MetaPort)
	}
	return strings.Join(addrs, ","), nil
}

// Addr returns an address as people type it in the form host:port. It adds
// defaultPort to an address that has none. The host may be empty.
func Addr(typed string, defaultPort int) (string, error) {
	s := strings.TrimSpace(typed)
	if number.MatchString(s) {
		return "", fmt.Errorf("address %q is only a number; write it as host:%s", typed, s)
	}
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host = s
		if len(s) > 2 && s[0] == '[' && s[len(s)-1] == ']' {
			host = s[1 : len(s)-1]
		}
	}
	if _, err := netip.ParseAddr(host); err != nil {
		if !hostName.MatchString(host) {
			return "", fmt.Errorf("%q is not an address; write it as host:port, such as head:%d", typed, defaultPort)
		}
		host = strings.ToLower(host)
	}
	if port == "" {
		port = strconv.Itoa(defaultPort)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", fmt.Errorf("address %q has a bad port; use a number up to 65535, such as %d", typed, defaultPort)
	}
	return net.JoinHostPort(host, strconv.FormatUint(n, 10)), nil
}
