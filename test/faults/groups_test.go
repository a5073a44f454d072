package faults

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (r *rig) clusterMap() (m *wire.ClusterMap) {
	check(r.t, rpc.Retry(r.t.Context(), time.Now().Add(time.Minute), func() (err error) {
		m, err = rpc.Call(r.t.Context(), r.meta, wire.GetMap, &wire.Empty{})
		return err
	}))
	return m
}

// awaitGroups waits until something holds of every group.
func (r *rig) awaitGroups(what string, holds func(*wire.Group) bool) {
	r.t.Helper()
	var last *wire.Group
	defer func() {
		if last != nil {
			r.t.Logf("it does not hold of this group: %v", last)
		}
	}()
	cluster.Await(r.t, what, func() bool {
		for _, last = range r.clusterMap().Groups {
			if !holds(last) {
				return false
			}
		}
		last = nil
		return true
	})
}

func whole(g *wire.Group) bool {
	return len(g.Members) == int(g.Copies) && len(g.Holders()) == len(g.Members) && len(g.Leavers) == 0 && g.Primary() == g.Home
}

func (r *rig) awaitWhole() {
	r.t.Helper()
	r.awaitGroups("every group to have all its copies", whole)
}

// awaitAbsent waits until the groups have gone on without a server.
func (r *rig) awaitAbsent(id uint32) {
	r.t.Helper()
	r.awaitGroups(fmt.Sprint("the groups to drop server ", id), func(g *wire.Group) bool { return g.Copies == 1 || !slices.Contains(g.Members, id) })
}

// objects returns the paths of the data files of a server's copy of a group, by name.
func (r *rig) objects(server, group uint32) map[string]string {
	dir := fmt.Sprint(r.IO[server-1].Dir, "/objects/", group, "/")
	entries, _ := os.ReadDir(dir) // missing until the first object
	paths := map[string]string{}
	for _, e := range entries {
		if strings.Count(e.Name(), ".") == 1 {
			paths[e.Name()] = dir + e.Name()
		}
	}
	return paths
}

// sameCopies compares the members' files themselves, and trusts no checksum.
func (r *rig) sameCopies(g *wire.Group) bool {
	first := r.objects(g.Primary(), g.Id)
	for _, member := range g.Members[1:] {
		other := r.objects(member, g.Id)
		if len(other) != len(first) {
			return false
		}
		for name, path := range first {
			a, errA := os.ReadFile(path)
			b, errB := os.ReadFile(other[name])
			if errA != nil || errB != nil || !bytes.Equal(a, b) {
				return false
			}
		}
	}
	return true
}

// wantSound waits for the cluster to heal by itself, and then wants no damage found.
func (r *rig) wantSound() {
	r.t.Helper()
	r.awaitGroups("whole groups with equal copies", func(g *wire.Group) bool { return whole(g) && r.sameCopies(g) })
	expect.Text(r.t, r.PFS("fsck"), "no damage")
	expect.Text(r.t, r.PFS("scrub"), "no damage")
}

// stored returns the bytes in a server's data files.
func (r *rig) stored(server uint32) (total int64) {
	for _, g := range r.clusterMap().Groups {
		for _, path := range r.objects(server, g.Id) {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}
