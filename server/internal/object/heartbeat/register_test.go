package heartbeat

import (
	"net"
	"testing"
)

func TestAdvertised(t *testing.T) {
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 50000}
	for _, c := range []struct{ given, listening, want string }{
		{"node1:99", "192.0.2.2", "node1:99"},
		{"", "192.0.2.2", "192.0.2.2:3335"},
		{"", "::", "192.0.2.1:3335"},
		{"", "0.0.0.0", "192.0.2.1:3335"},
	} {
		if got, err := advertised(c.given, &net.TCPAddr{IP: net.ParseIP(c.listening), Port: 3335}, local); err != nil || got != c.want {
			t.Errorf("%+v: got %q, error %v", c, got, err)
		}
	}
}
