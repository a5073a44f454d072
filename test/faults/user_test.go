package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A user is a client whose calls must succeed.
type user struct {
	*client.Client
	rig *rig
	ctx context.Context
}

func (r *rig) dial(options ...client.Option) user {
	r.t.Helper()
	return user{r.Dial(options...), r, r.t.Context()}
}

// on is the layout of a file with an object on each of the servers.
func on(copies int, servers ...layout.ServerID) layout.Layout {
	return layout.Layout{Copies: copies, Servers: servers, StripeSize: 64 * kib}
}

func (u user) create(name string, l layout.Layout, data []byte) {
	u.rig.t.Helper()
	check(u.rig.t, u.WriteFile(u.ctx, name, data, 0o644, client.WithLayout(l)))
}

// patch writes to a file and to its model.
func (u user) patch(name string, model []byte, off int, data []byte) {
	u.rig.t.Helper()
	check(u.rig.t, u.writeAt(name, data, off))
	copy(model[off:], data)
}

func (u user) writeAt(name string, data []byte, off int) error {
	f, err := u.OpenFile(u.ctx, name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, int64(off))
	return errors.Join(err, f.Close())
}

func (u user) want(name string, want []byte) {
	u.rig.t.Helper()
	got, err := u.ReadFile(u.ctx, name)
	check(u.rig.t, err)
	if err := expect.SameBytes(got, want); err != nil {
		u.rig.t.Fatalf("%s: %v", name, err)
	}
}

// want reads a file through a new client, so that no cache answers.
func (r *rig) want(name string, want []byte) {
	r.t.Helper()
	u := r.dial()
	defer u.Close()
	u.want(name, want)
}

// wantEIO returns the error.
func (r *rig) wantEIO(name string) error {
	r.t.Helper()
	u := r.dial(client.WithTimeout(3 * time.Second))
	defer u.Close()
	got, err := u.ReadFile(u.ctx, name)
	if !errors.Is(err, syscall.EIO) {
		r.t.Fatalf("%s gave %d bytes and the error %v, want EIO", name, len(got), err)
	}
	return err
}

// locate returns a file's first object and its group.
func (u user) locate(name string) (*wire.Object, *wire.Group) {
	u.rig.t.Helper()
	info, err := u.Stat(u.ctx, name)
	check(u.rig.t, err)
	for _, g := range u.rig.clusterMap().Groups {
		if o := (&wire.Object{Ino: inode(info), Group: g.Id}); u.rig.objects(g.Primary(), g.Id)[objectName(o)] != "" {
			return o, g
		}
	}
	u.rig.t.Fatalf("%s has no object", name)
	return nil, nil
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func objectName(o *wire.Object) string { return fmt.Sprintf("%x.%d", o.Ino, o.Index) }

func (r *rig) objectPath(server uint32, o *wire.Object) string {
	return r.objects(server, o.Group)[objectName(o)]
}

// files is what some files must hold, by name.
type files map[string][]byte

// populate makes n files of each layout.
func (r *rig) populate(n, size int, layouts ...layout.Layout) files {
	u, made := r.dial(), files{}
	defer u.Close()
	for i := range n * len(layouts) {
		name := fmt.Sprint("/f", i)
		made[name] = gen.Bytes(uint64(i), size)
		u.create(name, layouts[i/n], made[name])
	}
	return made
}

func (r *rig) wantAll(all files) {
	r.t.Helper()
	u := r.dial()
	defer u.Close()
	for name, want := range all {
		u.want(name, want)
	}
}

// scribble writes all over the files, before and while during runs. No write may fail.
func (r *rig) scribble(all files, during func()) {
	r.t.Helper()
	u := r.dial()
	defer u.Close()
	var writes atomic.Int64
	var writer errgroup.Group
	ctx, stop := context.WithCancel(u.ctx)
	defer stop()
	writer.Go(func() error {
		defer stop()
		for random := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			name := fmt.Sprint("/f", random.IntN(len(all)))
			off := random.IntN(len(all[name]))
			data := gen.Bytes(random.Uint64(), min(len(all[name])-off, random.IntN(100*kib)))
			if err := u.writeAt(name, data, off); err != nil {
				return err
			}
			copy(all[name][off:], data)
			writes.Add(1)
		}
		return nil
	})
	cluster.Await(r.t, "some writes", func() bool { return writes.Load() > 10 || ctx.Err() != nil })
	during()
	stop()
	check(r.t, writer.Wait())
}

// refused runs pfs, which must fail with one line that has all the parts.
func (r *rig) refused(command string, parts ...string) {
	r.t.Helper()
	result := r.try(strings.Fields(command)...)
	if result.Status != 1 || strings.Count(result.Stderr, "\n") != 1 {
		r.t.Errorf("pfs %s: %+v, want one line of error", command, result)
	}
	expect.Text(r.t, result.Stderr, parts...)
}
