package placement

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A Restore takes the reports of the I/O servers to a metadata server that has been restored
// from a backup, or will have to be.
type Restore struct{ cluster *Cluster }

// Restore returns the cluster's side of a restore.
func (c *Cluster) Restore() Restore { return Restore{c} }

// Adopt takes the servers and groups of a map that an I/O server has kept, after a
// restore. It returns the servers whose folders it had not known.
func (r Restore) Adopt(m *wire.ClusterMap, now time.Time) (unknown []uint32) {
	c := r.cluster
	c.state.MapVersion = max(c.state.MapVersion, m.Version)
	for _, record := range m.Servers {
		if old := c.servers[record.Id]; old == nil || old.Folder != record.Folder {
			unknown = append(unknown, record.Id)
			c.putServer(record).expect(now)
		} else {
			c.putServer(record)
		}
		c.state.NextServer = max(c.state.NextServer, record.Id+1)
	}
	for _, g := range m.Groups {
		c.putGroup(g)
		c.state.NextGroup = max(c.state.NextGroup, g.Id+1)
	}
	return unknown
}

// Await notes that a server has reported to a restored metadata server, which lets
// nobody in before all have. Whatever it has been told, the sequence is past that now.
func (r Restore) Await(id uint32, told uint64, now time.Time) {
	c := r.cluster
	s := c.servers[id]
	s.heardAt, c.state.Sequence = now, max(c.state.Sequence, told)
	if s.folder.Told != 0 {
		c.Folders.edit(s).Told = 0
	}
	if s.folder.Diverged != 0 && !s.diverged(told) {
		c.Folders.edit(s).Diverged = 0
	}
}
