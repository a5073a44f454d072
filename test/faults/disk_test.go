package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestDamageIsRepairedFromAnotherCopy(t *testing.T) {
	r := start(t, 2)
	damages := []func(path string){
		func(path string) { flip(t, path, 3*mib-1) },
		func(path string) { flip(t, path+".sums", 40) },  // the header
		func(path string) { flip(t, path+".sums", 520) }, // a block's sum
		func(path string) { check(t, os.Truncate(path, 5000)) },
		func(path string) { check(t, os.Remove(path)) },
		func(path string) { check(t, errors.Join(os.Remove(path), os.Remove(path+".sums"))) },
	}
	all, u := r.populate(2*len(damages), 3*mib, on(2, 1)), r.dial()
	var paths []string
	for i := range len(all) {
		object, _ := u.locate(fmt.Sprint("/f", i))
		paths = append(paths, r.objectPath(uint32(1+i/len(damages)), object))
	}
	// With the metadata server away first, both stay members.
	r.awaitWhole()
	r.Meta.Stop()
	for _, s := range r.IO {
		s.Stop()
	}
	for i, path := range paths {
		damages[i%len(damages)](path)
	}
	for _, s := range r.IO {
		s.Launch()
	}
	r.Meta.Start()
	r.wantAll(all)
	r.awaitWhole()
	expect.Text(t, r.PFS("scrub"), "0 remaining")
	r.wantSound()
}

func TestBadBlockWithOneCopy(t *testing.T) {
	r := start(t, 1)
	r.populate(1, 100*kib, on(1, 1))
	object, _ := r.dial().locate("/f0")
	flip(t, r.objectPath(1, object), 70_000)
	expect.Text(t, r.wantEIO("/f0").Error(), "/f0", "I/O server 1", fmt.Sprint("inode ", object.Ino))
	expect.Text(t, r.IO[0].Log(), "pfs scrub", `"server": 1`, fmt.Sprint(`"inode": `, object.Ino))
	if result := r.try("scrub"); result.Status != 1 {
		t.Errorf("scrub: %+v", result)
	} else {
		expect.Text(t, result.Stdout, "/f0")
	}
}

func TestFullDiskThenRemove(t *testing.T) {
	r := start(t, 2)
	all, u := r.populate(1, mib, on(1, 1), on(2, 1), on(2, 2)), r.dial()
	u.create("/big", on(1, 1), gen.Bytes(1, diskSize*3/4))
	for _, l := range []layout.Layout{on(2, 2), on(1, 1)} { // a follower's disk, and a primary's
		if err := u.WriteFile(u.ctx, fmt.Sprint("/more", l.Copies), gen.Bytes(2, diskSize/4), 0o644, client.WithLayout(l)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("writing too much with %d copies: %v, want ENOSPC", l.Copies, err)
		}
	}
	r.IO[0].FillDisk() // the reserve too
	cluster.Await(t, "new files to avoid the full server", func() bool {
		u.create("/new", layout.Layout{}, nil)
		l, err := u.Layout(u.ctx, "/new")
		check(t, errors.Join(err, u.Remove(u.ctx, "/new")))
		return slices.Equal(l.Servers, []layout.ServerID{2})
	})
	r.IO[0].Kill()
	r.IO[0].Start()
	r.wantAll(all)
	for _, name := range []string{"/big", "/more1", "/more2"} {
		check(t, u.Remove(u.ctx, name))
	}
	r.PFS("trash", "empty", "pfs:/")
	cluster.Await(t, "the space to be freed", func() bool { return r.stored(1) <= 3*mib })
	all["/again"] = gen.Bytes(3, diskSize/4)
	u.create("/again", on(2, 1), all["/again"])
	r.wantSound()
	r.wantAll(all)
}

// A child process closes its copies of descriptors, and tells nobody what that returned.
func TestFsyncReportsWhatAnotherCloseHas(t *testing.T) {
	r := start(t, 1)
	f, err := os.Create(r.Mount().Path("f"))
	check(t, err)
	defer f.Close()
	_, err = f.Write(gen.Bytes(1, 100*kib))
	check(t, errors.Join(err, f.Sync()))
	r.IO[0].FillDisk()
	_, err = f.Write(gen.Bytes(2, 100*kib))
	check(t, err)
	copied, err := syscall.Dup(int(f.Fd()))
	check(t, err)
	if closed, synced := syscall.Close(copied), f.Sync(); !errors.Is(closed, syscall.ENOSPC) || !errors.Is(synced, syscall.ENOSPC) {
		t.Errorf("close gave %v and then fsync %v, want ENOSPC from both", closed, synced)
	}
}

func TestDrainGoesPastAServerThatFillsUp(t *testing.T) {
	long(t)
	r := start(t, 3)
	all := r.populate(16, 100*kib, on(1, 1))
	// The full server is chosen before it can say that it is full.
	reconnect := r.proxies[r.Meta].cut(r.IO[1].PID())
	r.IO[1].FillDisk()
	r.PFS("drain", "--no-wait", "1")
	reconnect()
	r.awaitGroups("the groups to move", func(g *wire.Group) bool { return !slices.Contains(g.Holders(), 1) })
	r.wantSound()
	r.wantAll(all)
}
