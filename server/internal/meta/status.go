package meta

import (
	"context"

	"github.com/pfs/pfs/internal/version"
	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) status(ctx context.Context, _ *wire.Empty) (*wire.StatusReply, error) {
	disk, err := s.config.Folder.Space()
	if err != nil {
		return nil, err
	}
	_, inDatabase := s.store.(lent)
	reply := &wire.StatusReply{Disk: disk, Version: version.String(), DiskFull: s.store.Full(), InDatabase: inDatabase}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		s.damage.beginOwed(tx)
		reply.DamagedFiles, reply.InlineFiles = new(s.damage.records.Count()), s.inline.value(tx)
		reply.Cluster, reply.Inodes, reply.Sessions = s.super.Cluster, s.super.Inodes, uint32(len(s.sessions))
		reply.Maintenance, reply.SingleCopyFiles, reply.Health = s.super.Maintenance, s.super.SingleCopyFiles, s.cluster.Health(tx.now)
		reply.BackupTime, reply.Awaited = s.super.BackupTime, s.awaited()
		reply.MetadataLog = s.shipper.Status(s.super.BackupTime)
		reply.Behind, reply.Unconfirmed = s.super.Behind, !s.confirmed
		for _, salvage := range reply.Health.Salvages {
			salvage.TooOld = s.cluster.Server(salvage.Server).Up(tx.now) && s.contacts.of(salvage.Server).format <= wire.FirstFormat
		}
		for _, server := range s.cluster.Servers() {
			c, up := s.contacts.of(server.Id), server.Up(tx.now)
			reply.Servers = append(reply.Servers, &wire.ServerStatus{
				Server: server.Server, Version: c.version, Up: up, Disk: server.Disk, Groups: uint32(s.cluster.Load(server, tx.now)),
				Quarantined: c.quarantined,
			})
			for _, p := range c.progress {
				if up {
					reply.Health.Objects += p.Objects
					reply.Health.ObjectsDone += p.Done
				}
			}
		}
		return nil
	})
}
