package heartbeat

import (
	"context"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/version"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// metaTimeout bounds a call to the metadata server, which holds a heartbeat for a second.
const metaTimeout = 4 * time.Second

// dialMeta accepts any cluster if cluster is empty.
func (l *Link) dialMeta(cluster string) *rpc.Pool {
	return rpc.NewPool(rpc.Endpoint{
		Addr: l.config.Meta, Dial: l.config.Dial, Key: l.config.Key, TLS: true, Want: rpc.Identity{Cluster: cluster}, Timeout: metaTimeout,
	})
}

// persist registers, waiting for the metadata server as long as it takes.
func (l *Link) persist(ctx context.Context, pool *rpc.Pool) error {
	waiting := false
	return rpc.Retry(ctx, time.Time{}, func() error {
		err := l.register(ctx, pool)
		if err != nil && rpc.Temporary(err) && !waiting {
			waiting = true
			l.config.Log.Info("waiting for the metadata server", zap.String("meta", l.config.Meta), zap.Error(err))
		}
		return err
	})
}

// register makes one attempt, and takes the cluster's map from the reply.
func (l *Link) register(ctx context.Context, pool *rpc.Pool) error {
	label := l.config.Folder.Label()
	who, local, err := pool.Connect(ctx)
	if err != nil {
		return err
	}
	if err := l.checkCluster(who.Cluster); err != nil {
		return err
	}
	if err := l.checkKnowsPools(ctx, pool); err != nil {
		return err
	}
	req := &wire.RegisterRequest{Cluster: label.Cluster, Epoch: l.epoch, Version: version.String(), Server: &wire.Server{Id: label.Server, Folder: label.ID, Domain: l.config.Domain, Host: l.config.Host}}
	req.Server.Pool = string(l.config.Pool)
	req.Known, req.Ready, req.Started = l.maps.Known(), l.objects != nil, l.objects != nil && !l.started
	req.Instance, req.Path, req.History, req.Format = l.instance, []byte(l.config.Folder.Path()), l.history.Report(), wire.NewestFormat
	if req.Ready {
		req.Server.Restarts = l.objects.Restarts()
	}
	if label.Server == 0 {
		req.Replace = l.config.Replace
	}
	if req.Server.Addr, err = advertised(l.config.Advertise, l.config.ListenAddr, local); err != nil {
		return err
	}
	if req.Disk, err = l.config.Space(); err != nil {
		return err
	}
	sent := time.Now()
	reply, err := rpc.Call(ctx, pool, wire.Register, req)
	if err != nil {
		return err
	}
	if err := l.accept(reply); err != nil {
		return err
	}
	if err := l.beginHistory(req, reply.Progress); err != nil || !req.Ready {
		return err
	}
	if err := l.install(reply.Id, reply.Map, reply.Sessions); err != nil {
		return err
	}
	if l.hear(reply.Sequence); !l.started {
		l.noteUnstored(l.history.Store(l.objects))
	}
	l.started, l.lease = true, time.Duration(reply.Lease)
	l.config.Views.SetLease(sent.Add(l.lease))
	l.setClock(reply.Now)
	if l.encrypt = reply.Encrypt; l.hooks.RequireTLS != nil {
		l.hooks.RequireTLS(l.encrypt)
	}
	own := recordOf(reply)
	l.config.Log.Info("registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr), zap.String("failure_domain", own.GetDomain()), zap.String("pool", string(own.InPool())))
	return nil
}

// recordOf returns what a registration has settled on, or nil. The failure domain and the pool may be inherited.
func recordOf(reply *wire.RegisterReply) *wire.Server {
	for _, server := range reply.Map.GetServers() {
		if server.Id == reply.Id {
			return server
		}
	}
	return nil
}

// checkKnowsPools keeps a server with a pool from joining the first release, which would overlook that
// and give it any file. A later metadata server checks the cluster's format by itself.
func (l *Link) checkKnowsPools(ctx context.Context, meta *rpc.Pool) error {
	if l.started || wire.StoredPool(l.config.Pool) == "" {
		return nil
	}
	_, err := rpc.Call(ctx, meta, wire.GetUpgrade, &wire.Empty{})
	if wire.Unsupported(err) {
		return wire.Failf(wire.CodeRefused, "%v; until then, start this I/O server without --pool", wire.ErrPoolsFormat)
	}
	return err
}

func (l *Link) checkCluster(cluster string) error {
	if ours := l.config.Folder.Label().Cluster; ours != "" && ours != cluster {
		return wire.Failf(wire.CodeRefused, "the data folder %s belongs to another cluster than the metadata server at %s: check --dir and --meta",
			l.config.Folder.Path(), l.config.Meta)
	}
	return nil
}

// accept stores what a registration settled, unless it contradicts the folder.
func (l *Link) accept(reply *wire.RegisterReply) error {
	if err := l.checkCluster(reply.Cluster); err != nil {
		return err
	}
	old := l.config.Folder.Label()
	if reply.Epoch < l.epoch || (old.Server != 0 && reply.Id != old.Server) {
		return wire.Failf(wire.CodeRefused, "the metadata server at %s has an older namespace than the data folder %s has seen: check the metadata server's --dir",
			l.config.Meta, l.config.Folder.Path())
	}
	l.epoch = reply.Epoch
	l.noteUnstored(l.history.EnterEpoch(reply.Epoch, reply.Sequence))
	label := old
	label.Cluster, label.Server, label.Epoch = reply.Cluster, reply.Id, reply.Epoch
	if label == old {
		return nil
	}
	err := l.config.Folder.SetLabel(label)
	if old.Server != 0 && watchdog.IsFull(err) {
		// Only a server that is registered gets the deletes that free its disk.
		l.config.Log.Warn("the disk is too full to store the metadata epoch", zap.Error(err))
		return nil
	}
	return err
}

// advertised returns the address that clients are to dial.
func advertised(given string, listener, local net.Addr) (string, error) {
	if given != "" {
		return given, nil
	}
	listening, ok := listener.(*net.TCPAddr)
	if !ok {
		return "", fmt.Errorf("%v is not a TCP address", listener)
	}
	addr := *listening
	if from, ok := local.(*net.TCPAddr); ok && (addr.IP == nil || addr.IP.IsUnspecified()) {
		addr.IP, addr.Zone = from.IP, from.Zone
	}
	return addr.String(), nil
}

// install follows a map, once the folder has it and is of its format.
func (l *Link) install(id uint32, m *wire.ClusterMap, sessions *wire.Sessions) error {
	if err := l.config.Folder.RaiseFormat(m.GetFormat()); watchdog.IsFull(err) {
		// Only a server that runs gets the deletes that free its disk. Until the next
		// map, it is the metadata server alone that keeps older programs off this folder.
		l.config.Log.Warn("the disk is too full to store the cluster's format", zap.Error(err))
	} else if err != nil {
		return err
	}
	if err := l.maps.Save(m); err != nil {
		return err
	}
	l.config.Views.Install(id, m, sessions)
	return nil
}
