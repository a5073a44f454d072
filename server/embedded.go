package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta"
	"github.com/pfs/pfs/server/internal/object"
)

const embeddedIOServers = 4

// EmbeddedConfig describes a cluster that runs in one process.
type EmbeddedConfig struct {
	// Dir holds the cluster's key and the folders of its servers. A new or empty
	// folder starts a new cluster. It defaults to /var/lib/pfs for root, and else
	// to pfs in the XDG data folder.
	Dir string
	// Listen is the metadata server's address, 127.0.0.1:3334 by default. The I/O
	// servers take free ports of the same host. If that is every interface, they
	// advertise the address of the first one that other machines can reach.
	Listen string
	// RootUID and RootGID own the root folder of a new cluster.
	RootUID, RootGID uint32
	// Log may be nil.
	Log *zap.Logger
}

// An Embedded is a running cluster of one metadata server and four I/O servers.
type Embedded struct {
	folder *folder.Folder
	addr   string
	// servers has the metadata server first.
	servers []*Server

	failed   chan error
	closing  chan struct{}
	watchers sync.WaitGroup
	close    func() error
}

// StartEmbedded starts a cluster, and returns once all of its servers serve.
// After that ctx has no effect.
func StartEmbedded(ctx context.Context, c EmbeddedConfig) (*Embedded, error) {
	l, err := settings.Listen(cmp.Or(strings.TrimSpace(c.Listen), settings.EmbeddedAddr), settings.MetaPort)
	if err != nil {
		return nil, err
	}
	top, err := folder.Open(cmp.Or(c.Dir, settings.EmbeddedDir()), folder.Embedded)
	if err != nil {
		l.Close()
		return nil, err
	}
	sites, err := claimEmbedded(ctx, top, l)
	e := &Embedded{folder: top, failed: make(chan error, 1), closing: make(chan struct{})}
	e.close = sync.OnceValue(func() error { return errors.Join(e.stop(), top.Close()) })
	if err == nil {
		err = e.start(ctx, c, sites)
	}
	if err != nil {
		l.Close()
		for _, unused := range sites[len(e.servers):] {
			err = errors.Join(err, unused.abandon())
		}
		return nil, errors.Join(err, e.stop(), top.Discard())
	}
	return e, nil
}

// Addr returns an address at which clients reach the metadata server.
func (e *Embedded) Addr() string { return e.addr }

// Dir returns the absolute path of the cluster's folder.
func (e *Embedded) Dir() string { return e.folder.Path() }

// KeyFile returns the path of the cluster's key.
func (e *Embedded) KeyFile() string { return settings.EmbeddedKeyFile(e.Dir()) }

// Failed delivers an error if one of the servers stops by itself. Close must
// still be called.
func (e *Embedded) Failed() <-chan error { return e.failed }

// Close stops the servers. Close their clients first.
func (e *Embedded) Close() error { return e.close() }

// claimEmbedded claims every server's site before any server runs. After an
// error it returns those that it has claimed.
func claimEmbedded(ctx context.Context, top *folder.Folder, l net.Listener) ([]site, error) {
	f, err := folder.Open(filepath.Join(top.Path(), "meta"), folder.Meta)
	if err != nil {
		return nil, err
	}
	sites := []site{{listener: l, folder: f}}
	freePort := *l.Addr().(*net.TCPAddr)
	freePort.Port = 0
	for i := range embeddedIOServers {
		at, err := claim(ctx, freePort.String(), 0, filepath.Join(top.Path(), "io"+strconv.Itoa(i+1)), folder.IO)
		if err != nil {
			return sites, err
		}
		sites = append(sites, at)
	}
	// With free ports, the metadata server can't tell a lost folder from a new server.
	for _, at := range sites {
		if cluster := top.Label().Cluster; cluster != "" && at.folder.Label().Cluster != cluster {
			return sites, fmt.Errorf("data folder %s is missing, empty or another cluster's; restore it, or move %s away to start a new cluster",
				at.folder.Path(), top.Path())
		}
	}
	return sites, nil
}

// start adds to e.servers a server for each site, in order.
func (e *Embedded) start(ctx context.Context, c EmbeddedConfig, sites []site) error {
	log := cmp.Or(c.Log, zap.NewNop())
	key, err := loadOrMakeKey(e.KeyFile())
	if err != nil {
		return err
	}
	if e.addr, err = reachable(sites[0].listener); err != nil {
		return err
	}
	m, err := meta.Start(meta.Config{
		Folder: sites[0].folder, Key: key, Log: log.Named("meta"), RootUID: c.RootUID, RootGID: c.RootGID,
	}, sites[0].listener)
	if err != nil {
		return err
	}
	e.add(sites[0].runBy(m))
	if err := e.startIO(ctx, sites[1:], key, log); err != nil {
		return err
	}
	if err := e.folder.RaiseFormat(sites[0].folder.Format()); err != nil || e.folder.Label().Cluster != "" {
		return err
	}
	return e.folder.SetLabel(folder.Label{Cluster: sites[1].folder.Label().Cluster})
}

// startIO starts the I/O servers together, since a restored metadata server lets
// none in before it has heard from all. Each advertises the address from which it
// reaches e.addr, which is on the same host.
func (e *Embedded) startIO(ctx context.Context, sites []site, key auth.Key, log *zap.Logger) error {
	host, err := failureHost("")
	if err != nil {
		return err
	}
	starts, ctx := errgroup.WithContext(ctx)
	if e.folder.Label().Cluster == "" {
		starts.SetLimit(1) // so that the folder io1 becomes server 1
	}
	daemons := make([]*object.Server, len(sites))
	for i, at := range sites {
		starts.Go(func() (err error) {
			daemons[i], err = object.Start(ctx, object.Config{
				Folder: at.folder, Key: key, Log: log.Named(filepath.Base(at.folder.Path())), Meta: e.addr, Domain: host, Host: host,
			}, at.listener)
			return err
		})
	}
	err = starts.Wait()
	for i, d := range daemons {
		if d != nil && err != nil {
			err = errors.Join(err, d.Close())
		} else if d != nil {
			e.add(sites[i].runBy(d))
		}
	}
	return err
}

func (e *Embedded) add(s *Server) {
	e.servers = append(e.servers, s)
	e.watchers.Go(func() {
		select {
		case err := <-s.Failed():
			select {
			case e.failed <- err:
			default:
			}
		case <-e.closing:
		}
	})
}

// stop ends the metadata server last, since the others take leave of it.
func (e *Embedded) stop() error {
	close(e.closing)
	e.watchers.Wait()
	var err error
	for _, s := range slices.Backward(e.servers) {
		err = errors.Join(err, s.Close())
	}
	return err
}

func loadOrMakeKey(path string) (auth.Key, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return auth.Load(path)
	}
	key := auth.Generate()
	return key, key.Save(path)
}

// reachable returns the address of l, with one of this machine's addresses in
// place of a host that stands for all of them.
func reachable(l net.Listener) (string, error) {
	addr := *l.Addr().(*net.TCPAddr)
	if !addr.IP.IsUnspecified() {
		return addr.String(), nil
	}
	own, err := net.InterfaceAddrs()
	addr.IP = net.IPv4(127, 0, 0, 1)
	for _, a := range own {
		if network, ok := a.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			addr.IP = network.IP
			break
		}
	}
	return addr.String(), err
}
