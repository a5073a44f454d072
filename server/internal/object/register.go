package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/version"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/history"
	"github.com/pfs/pfs/server/internal/object/store"
)

// metaTimeout bounds a call to the metadata server, which holds a beat for a second.
const metaTimeout = 4 * time.Second

// dialMeta accepts any cluster if cluster is empty.
func (s *Server) dialMeta(cluster string) *rpc.Pool {
	return rpc.NewPool(rpc.Endpoint{
		Addr: s.config.Meta, Dial: s.config.Dial, Key: s.config.Key, TLS: true, Want: rpc.Identity{Cluster: cluster}, Timeout: metaTimeout,
	})
}

// join registers for the first time in this run.
func (s *Server) join(ctx context.Context) (err error) {
	if id := s.config.Folder.Label().Server; id != 0 && s.config.Replace != 0 && s.config.Replace != id {
		return fmt.Errorf("the data folder is I/O server %d's: only an empty one can replace server %d", id, s.config.Replace)
	}
	if err := s.loadMap(); err != nil {
		return err
	}
	if s.history, err = history.Load(s.config.Folder.Disk(), s.epoch); err != nil {
		return fmt.Errorf("data folder %s: %w", s.config.Folder.Path(), err)
	}
	if store.Emptied(cmp.Or(s.config.Disk, s.config.Folder.Disk())) {
		s.config.Log.Error("the data folder has lost all of its objects: they are copied from other servers, or else give EIO", zap.String("dir", s.config.Folder.Path()))
		s.history.Forget()
	}
	defer func() {
		if err != nil {
			_ = s.history.Close()
		}
	}()
	pool := s.dialMeta("")
	defer pool.Close()
	// A folder that is refused stays as it was, so the store comes second.
	if err := s.persist(ctx, pool); err != nil {
		return err
	}
	if err := s.openStore(); err != nil {
		return err
	}
	if err := s.persist(ctx, pool); err != nil {
		return errors.Join(err, s.store.Close())
	}
	return nil
}

// persist registers, waiting for the metadata server as long as it takes.
func (s *Server) persist(ctx context.Context, pool *rpc.Pool) error {
	waiting := false
	return rpc.Retry(ctx, time.Time{}, func() error {
		err := s.register(ctx, pool)
		if err != nil && rpc.Temporary(err) && !waiting {
			waiting = true
			s.config.Log.Info("waiting for the metadata server", zap.String("meta", s.config.Meta), zap.Error(err))
		}
		return err
	})
}

// register makes one attempt, and takes the cluster's map from the reply.
func (s *Server) register(ctx context.Context, pool *rpc.Pool) error {
	label := s.config.Folder.Label()
	who, local, err := pool.Connect(ctx)
	if err != nil {
		return err
	}
	if err := s.checkCluster(who.Cluster); err != nil {
		return err
	}
	req := &wire.RegisterRequest{Cluster: label.Cluster, Epoch: s.epoch, Version: version.String(), Server: &wire.Server{Id: label.Server, Folder: label.ID, Domain: s.config.Domain}}
	req.Known, req.Ready, req.Started = s.known, s.store != nil, s.store != nil && !s.started
	req.Instance, req.Path, req.History, req.Format = s.instance, []byte(s.config.Folder.Path()), s.history.Report(), wire.NewestFormat
	if req.Ready {
		req.Server.Restarts = s.store.Restarts()
	}
	if label.Server == 0 {
		req.Replace = s.config.Replace
	}
	if req.Server.Addr, err = advertised(s.config.Advertise, s.listenAddr, local); err != nil {
		return err
	}
	if req.Disk, err = s.own.reserve.disk(); err != nil {
		return err
	}
	sent := time.Now()
	reply, err := rpc.Call(ctx, pool, wire.Register, req)
	if err != nil {
		return err
	}
	if err := s.accept(reply); err != nil {
		return err
	}
	if err := s.beginHistory(req, reply.Progress); err != nil || !req.Ready {
		return err
	}
	if err := s.install(reply.Id, reply.Map, reply.Sessions); err != nil {
		return err
	}
	if s.hear(reply.Sequence); !s.started {
		s.noteUnstored(s.history.Store(s.store))
	}
	s.started, s.lease = true, time.Duration(reply.Lease)
	s.gate.setLease(sent.Add(s.lease))
	s.setClock(reply.Now)
	if s.encrypt = reply.Encrypt; s.rpc != nil {
		s.rpc.RequireTLS(s.encrypt)
	}
	s.config.Log.Info("registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr), zap.String("failure_domain", s.config.Domain))
	return nil
}

func (s *Server) checkCluster(cluster string) error {
	if ours := s.config.Folder.Label().Cluster; ours != "" && ours != cluster {
		return wire.Failf(wire.CodeRefused, "the data folder %s belongs to another cluster than the metadata server at %s: check --dir and --meta",
			s.config.Folder.Path(), s.config.Meta)
	}
	return nil
}

// accept stores what a registration settled, unless it contradicts the folder.
func (s *Server) accept(reply *wire.RegisterReply) error {
	if err := s.checkCluster(reply.Cluster); err != nil {
		return err
	}
	old := s.config.Folder.Label()
	if reply.Epoch < s.epoch || (old.Server != 0 && reply.Id != old.Server) {
		return wire.Failf(wire.CodeRefused, "the metadata server at %s has an older namespace than the data folder %s has seen: check the metadata server's --dir",
			s.config.Meta, s.config.Folder.Path())
	}
	s.epoch = reply.Epoch
	s.noteUnstored(s.history.EnterEpoch(reply.Epoch, reply.Sequence))
	label := old
	label.Cluster, label.Server, label.Epoch = reply.Cluster, reply.Id, reply.Epoch
	if label == old {
		return nil
	}
	err := s.config.Folder.SetLabel(label)
	if old.Server != 0 && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) {
		// Only a server that is registered gets the deletes that free its disk.
		s.config.Log.Warn("the disk is too full to store the metadata epoch", zap.Error(err))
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
