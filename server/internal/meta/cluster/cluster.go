// Package cluster is the metadata server's side of the I/O servers: it registers them,
// answers their heartbeats, stores and publishes the cluster map, and carries out the
// admin's commands on servers. It knows nothing of inodes, leases, locks or quotas, so any
// number of namespaces can share one cluster.
//
// The decisions are made in package placement, and a new rule for placing copies goes
// there. This package feeds it with events and stores what it decides.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Config describes a cluster.
type Config struct {
	// SessionTimeout also sets how soon a silent I/O server counts as down.
	SessionTimeout time.Duration
	// HealAfter is how long an I/O server may be away before its copies are made anew.
	HealAfter time.Duration
	// GroupsPerHome is zero outside the simulator.
	GroupsPerHome int
	Log           *zap.Logger
}

// A Cluster is the stored state of the I/O servers and their groups. It is guarded by the
// DB's lock.
//
// A decision of package placement can't be undone, and holds whatever becomes of the
// request that led to it. So each method that changes the cluster commits its transaction
// before it returns, and an operation that may still fail must call it before it has
// changed anything else.
type Cluster struct {
	// Numbers hands out what must be unique among all namespaces.
	Numbers *Numbers
	// Gate says whether the metadata may be served yet.
	Gate *Gate

	db        txn.Keyspace
	log       *zap.Logger
	super     *txn.Cell[*records.Super]
	placement *placement.Cluster
	contacts  contacts
	auditDue  chan struct{}
	// sequenced holds the last rise of the sequence that a change of the store called for.
	sequenced journal.Batch
	// progressed holds the last progress that an I/O server reported between its heartbeats.
	progressed journal.Batch
}

// A View is the part of package placement that changes nothing. It needs the DB's lock.
type View interface {
	Server(id uint32) *placement.Server
	Servers() []*placement.Server
	Named(id uint32) (*placement.Server, error)
	Group(id uint32) *wire.Group
	Groups() []*wire.Group
	Served(g *wire.Group, now time.Time) bool
	IfLost(server uint32, now time.Time) []placement.Loss
	HeartbeatHold() time.Duration
}

// NewSuper returns the superblock of a new cluster.
func NewSuper() *records.Super {
	return &records.Super{
		Cluster: rand.Text(), MapVersion: 1, NextIno: wire.RootIno + 1, NextSession: 1, NextServer: 1, NextGroup: 1, Format: wire.NewestFormat,
	}
}

// Load reads the cluster from the store. [Cluster.BeginEpoch] must follow.
func Load(db txn.Keyspace, super *txn.Cell[*records.Super], config Config) (*Cluster, error) {
	c := &Cluster{db: db, log: config.Log, super: super, contacts: contacts{}, auditDue: make(chan struct{}, 1)}
	c.Numbers, c.Gate = &Numbers{db: db, super: super}, &Gate{cluster: c, reports: map[uint32]report{}}
	var stored placement.Records
	err := errors.Join(
		txn.Collect(db, tables.Servers, &stored.Servers), txn.Collect(db, tables.Groups, &stored.Groups),
		txn.Collect(db, tables.Folders, &stored.Folders), txn.Collect(db, tables.NameRanges, &c.Numbers.ranges),
		txn.Collect(db, tables.Loans, (*[]*records.Loan)(&c.Numbers.loans)))
	s := super.Get()
	state := placement.State{MapVersion: s.MapVersion, Sequence: s.Sequence, NextServer: s.NextServer, NextGroup: s.NextGroup, Maintenance: s.Maintenance}
	c.placement = placement.New(placement.Timing(config.SessionTimeout), config.HealAfter, state, stored, time.Now())
	c.placement.GroupsPerHome = config.GroupsPerHome
	return c, err
}

// BeginEpoch records the start of a metadata server.
func (c *Cluster) BeginEpoch(tx *txn.Tx) {
	c.super.Edit(tx).Epoch++
	c.Numbers.resume(tx)
	c.resumeSequence(tx)
	c.Gate.start(tx)
}

// Super returns the superblock, which the caller must not change.
func (c *Cluster) Super() *records.Super { return c.super.Get() }

// View returns the servers and the groups.
func (c *Cluster) View() View { return c.placement }

// save commits what has changed in the placement, and tells the I/O servers. It must
// follow each call that may change the placement, also one that failed.
func (c *Cluster) save(tx *txn.Tx) {
	tx.DependOn(c.progressed)
	changed := c.placement.Commit()
	for _, record := range changed.Servers {
		c.db.Put(tx, tables.Servers.Key(uint64(record.Id)), record)
	}
	for _, record := range changed.Groups {
		if c.db.Put(tx, tables.Groups.Key(uint64(record.Id)), record); record.Audit != nil {
			select {
			case c.auditDue <- struct{}{}:
			default:
			}
		}
	}
	for _, record := range changed.Folders {
		c.db.Put(tx, tables.Folders.Key(uint64(record.Server)), record)
	}
	state := c.placement.State()
	news := state.Sequence != c.Super().Sequence
	if !news && len(changed.Folders) == 0 && state.Maintenance == c.Super().Maintenance {
		return
	}
	super := c.super.Edit(tx)
	super.MapVersion, super.Sequence, super.Maintenance = state.MapVersion, state.Sequence, state.Maintenance
	super.NextServer, super.NextGroup = state.NextServer, state.NextGroup
	if tx.CommitState(); news {
		c.contacts.wakeAll()
	}
}

// saveProgress is save for a change of nothing but a folder's progress. That comes with many
// syncs and concerns no client, so only operations that call save wait for it to be durable.
func (c *Cluster) saveProgress(tx *txn.Tx) {
	for _, record := range c.placement.Commit().Folders {
		c.db.Put(tx, tables.Folders.Key(uint64(record.Server)), record)
	}
	tx.Commit()
	c.progressed = max(c.progressed, tx.Needs())
	tx.DependOn(c.progressed)
}

// steer takes every group a step towards what it should be.
func (c *Cluster) steer(tx *txn.Tx) {
	if super := c.Super(); !super.Restoring && super.Behind == 0 {
		c.placement.Steer(tx.Now)
	}
	c.save(tx)
}

// Supervise must be called several times a second.
func (c *Cluster) Supervise(tx *txn.Tx) {
	c.Gate.confirm(tx)
	c.steer(tx)
	c.advanceSequence(tx)
	c.contacts.logChanges(c.log, c.placement.Servers(), tx.Now)
}

// Excuse moves the times at which servers were last heard, after this server has stood still.
func (c *Cluster) Excuse(later func(time.Time) time.Time) { c.placement.Excuse(later) }

// Fence raises the version of the map after a session has ended. No I/O server serves
// a request of the new version before it has learned which sessions are left.
func (c *Cluster) Fence(tx *txn.Tx) {
	c.placement.Fence()
	c.save(tx)
}

// FenceGroups has the servers of those groups refuse the requests that are on their way.
func (c *Cluster) FenceGroups(tx *txn.Tx, groups []uint32) {
	c.placement.FenceGroups(groups, tx.Now)
	c.save(tx)
}

func (c *Cluster) wholeMap() *wire.ClusterMap {
	m := c.placement.Map()
	m.Format = c.Super().Format
	return m
}

// Map returns the cluster map. It has only its version if nothing else has changed since
// the version that the caller knows.
func (c *Cluster) Map(ctx context.Context, req *wire.MapRequest) (m *wire.ClusterMap, err error) {
	err = c.db.Run(ctx, func(*txn.Tx) error {
		if m = (&wire.ClusterMap{Version: c.Super().MapVersion}); c.placement.ChangedSince(req.GetKnown()) {
			m = c.wholeMap()
		}
		return nil
	})
	return m, err
}

// LedBy returns the groups of which a server is the primary.
func (c *Cluster) LedBy(server uint32) []uint32 { return c.placement.LedBy(server) }

// PrimaryOf returns the server that leads a group.
func (c *Cluster) PrimaryOf(group uint32) uint32 { return c.placement.Group(group).Primary() }

// UnheardMember returns a member of one of the groups that has not registered since the start, or 0.
func (c *Cluster) UnheardMember(groups []uint32) uint32 {
	for _, server := range c.placement.Folders.Unheard() {
		if slices.ContainsFunc(groups, func(id uint32) bool { return slices.Contains(c.placement.Group(id).GetMembers(), server) }) {
			return server
		}
	}
	return 0
}

// WakePrimary has the heartbeat of a group's primary answered at once.
func (c *Cluster) WakePrimary(group uint32) { c.contacts.of(c.PrimaryOf(group)).news.Fire() }

// AuditDue is ready after a group that needs an audit has changed.
func (c *Cluster) AuditDue() <-chan struct{} { return c.auditDue }

// BeginAudits starts an audit of each group for which wanted is true.
func (c *Cluster) BeginAudits(tx *txn.Tx, wanted func(*wire.Group) bool) {
	for _, g := range c.placement.Groups() {
		if wanted(g) {
			c.placement.BeginAudit(g.Id)
		}
	}
	c.save(tx)
}

// EndAudit records that a group's files have been examined, unless it has had more losses than that since.
func (c *Cluster) EndAudit(tx *txn.Tx, group uint32, losses uint64) {
	c.placement.EndAudit(group, losses)
	c.save(tx)
}
