package meta

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/placement"
)

// A contact is what the server keeps of its talk with an I/O server, beside what
// package placement decides by.
type contact struct {
	version     string
	format      uint32
	progress    []*wire.Progress
	quarantined *wire.Quarantined
	tallies     tallies
	news        signal
	// sequence is as last told, and stored as the server last reported it.
	sequence, stored uint64
	down             bool // as last logged
}

// contacts are by server. They are used under Server.mu.
type contacts map[uint32]*contact

func (c contacts) of(server uint32) *contact {
	if c[server] == nil {
		c[server] = &contact{}
	}
	return c[server]
}

func (c contacts) wakeAll() {
	for _, each := range c {
		each.news.fire()
	}
}

func (s *Server) recoverCluster() error {
	var stored placement.Records
	err := errors.Join(
		collect(s, serverTable, &stored.Servers), collect(s, groupTable, &stored.Groups), collect(s, folderTable, &stored.Folders))
	state := placement.State{
		MapVersion: s.super.MapVersion, Sequence: s.super.Sequence,
		NextServer: s.super.NextServer, NextGroup: s.super.NextGroup, Maintenance: s.super.Maintenance,
	}
	s.cluster = placement.New(placement.Timing(s.config.SessionTimeout), s.config.HealAfter, state, stored, time.Now())
	s.cluster.GroupsPerHome = s.config.GroupsPerHome
	return err
}

// saveCluster stores what has changed in the cluster, and tells the I/O servers.
// It must follow each call that may change the cluster, also one that failed.
func (tx *txn) saveCluster() {
	changed := tx.cluster.Commit()
	for _, record := range changed.Servers {
		tx.put(serverTable.key(uint64(record.Id)), record)
	}
	for _, record := range changed.Groups {
		tx.put(groupTable.key(uint64(record.Id)), record)
		tx.damage.groupChanged(record)
	}
	for _, record := range changed.Folders {
		tx.put(folderTable.key(uint64(record.Server)), record)
	}
	state, super := tx.cluster.State(), tx.super
	news := state.Sequence != super.Sequence
	if !news && len(changed.Folders) == 0 && state.Maintenance == super.Maintenance {
		return
	}
	super.MapVersion, super.Sequence, super.Maintenance = state.MapVersion, state.Sequence, state.Maintenance
	super.NextServer, super.NextGroup = state.NextServer, state.NextGroup
	if tx.appendState(); news {
		tx.contacts.wakeAll()
	}
}

// steer takes every group a step towards what it should be.
func (tx *txn) steer() {
	if !tx.super.Restoring && tx.super.Behind == 0 {
		tx.cluster.Steer(tx.now)
	}
	tx.saveCluster()
}

// endAudit records that a group's files have been examined, unless it has had more losses than that since.
func (tx *txn) endAudit(group uint32, losses uint64) {
	tx.cluster.EndAudit(group, losses)
	tx.saveCluster()
}

func (s *Server) clusterMap() *wire.ClusterMap {
	m := s.cluster.Map()
	m.Format = s.super.Format
	return m
}

func (s *Server) getMap(ctx context.Context, _ *wire.Empty) (*wire.ClusterMap, error) {
	return s.getMapSince(ctx, &wire.MapRequest{})
}

func (s *Server) getMapSince(ctx context.Context, req *wire.MapRequest) (m *wire.ClusterMap, err error) {
	err = s.run(ctx, 0, func(*txn) error {
		if m = (&wire.ClusterMap{Version: s.super.MapVersion}); s.cluster.ChangedSince(req.Known) {
			m = s.clusterMap()
		}
		return nil
	})
	return m, err
}

// member takes a primary's word on another server of its group.
func (s *Server) member(ctx context.Context, req *wire.MemberRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		defer tx.saveCluster()
		return s.cluster.Report(req, tx.now)
	})
}
