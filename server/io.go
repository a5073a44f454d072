package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object"
)

// IOConfig describes an I/O server.
type IOConfig struct {
	// Dir holds the objects, and the server's identity. A new or empty folder
	// joins the cluster as a new server.
	Dir string
	// Listen is host:port. No host means every interface, no port means 3335,
	// and port 0 means a free one.
	Listen string
	// Meta is the address of the metadata server, or those of several with commas
	// between. No port means 3334.
	Meta string
	// KeyFile holds the cluster key.
	KeyFile string
	// Advertise is where clients reach this server. It defaults to Listen if that
	// names a host, and else to the address from which the server reaches Meta.
	// No port means the one that the server listens on.
	Advertise string
	// FailureDomain is the same for servers that fail together, as those of a rack do.
	// The default is the domain of the server that this one replaced, or else FailureHost.
	FailureDomain string
	// FailureHost is the same for the servers of one machine. The default follows from
	// the machine's id, and outlasts a change of its name.
	FailureHost string
	// Pool names the servers among which this one counts, in any case. The default is the pool of
	// the server that this one replaced, or else [layout.DefaultPool]. If it differs from the last
	// start's, the server's data moves to the other servers of the old pool.
	Pool layout.Pool
	// Replace, if not 0, is the lost server whose place an empty Dir takes.
	Replace layout.ServerID
	// Log may be nil.
	Log *zap.Logger
}

// StartIO starts an I/O server, and returns once it has joined the cluster. It
// waits for the metadata server until ctx ends. After that ctx has no effect.
func StartIO(ctx context.Context, c IOConfig) (*Server, error) {
	if strings.TrimSpace(c.Meta) == "" {
		return nil, errors.New("no metadata server is named")
	}
	metaAddr, err := settings.MetaAddrs(c.Meta)
	if err != nil {
		return nil, err
	}
	key, err := auth.LoadCluster(c.KeyFile)
	if err != nil {
		return nil, err
	}
	host, err := failureHost(c.FailureHost)
	if err != nil {
		return nil, err
	}
	var pool layout.Pool
	if strings.TrimSpace(string(c.Pool)) != "" {
		if pool, err = layout.ParsePool(string(c.Pool)); err != nil {
			return nil, err
		}
	}
	at, err := claim(ctx, c.Listen, settings.IOPort, c.Dir, folder.IO)
	if err != nil {
		return nil, err
	}
	advertise, err := advertised(c.Advertise, at.listener)
	if err != nil {
		return nil, errors.Join(err, at.abandon())
	}
	d, err := object.Start(ctx, object.Config{
		Folder: at.folder, Dial: at.dial, Key: key, Log: cmp.Or(c.Log, zap.NewNop()),
		Meta: metaAddr, Advertise: advertise, Domain: cmp.Or(settings.Label(c.FailureDomain), host), Host: host, Pool: pool, Replace: uint32(c.Replace),
	}, at.listener)
	if err == nil {
		return at.runBy(d), nil
	}
	if ctx.Err() != nil {
		// The metadata server may have noted the folder's identity, so it stays.
		at.listener.Close()
		return nil, errors.Join(err, at.folder.Close())
	}
	return nil, errors.Join(err, at.abandon())
}

// advertised completes an address that was given for l, if one was.
func advertised(typed string, l net.Listener) (string, error) {
	if strings.TrimSpace(typed) == "" {
		return "", nil
	}
	addr, err := settings.Addr(typed, l.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return "", err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() || port == "0" {
		return "", fmt.Errorf("clients cannot dial the advertised address %q; name a host and port at which they reach this server", typed)
	}
	return addr, nil
}
