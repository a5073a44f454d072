package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/span"
)

// rig is a store, and the machine that it runs on.
type rig struct {
	*Store
	t       testing.TB
	disk    disk.Disk
	memory  *disktest.Disk // nil on a real disk
	dir     string
	maxOpen int
	boots   int
	mount   string
	logs    *observer.ObservedLogs
}

func onMemory(t testing.TB, seed uint64, maxOpen int) *rig {
	if *dirFlag != "" {
		t.Skip("only the tests on a real disk run with -dir")
	}
	d := disktest.New(seed)
	return (&rig{t: t, disk: d, memory: d, maxOpen: maxOpen}).start()
}

func onDisk(t testing.TB, maxOpen int) *rig {
	if *dirFlag == "" {
		return inFolder(t, t.TempDir(), maxOpen)
	}
	dir, err := os.MkdirTemp(*dirFlag, "")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return inFolder(t, dir, maxOpen)
}

func inFolder(t testing.TB, dir string, maxOpen int) *rig {
	d, err := disk.OpenLocal(dir)
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return (&rig{t: t, disk: d, dir: dir, maxOpen: maxOpen}).start()
}

func (r *rig) start() *rig {
	must(r.t, r.open())
	r.t.Cleanup(func() {
		if r.Store != nil {
			r.Close()
		}
	})
	return r
}

func (r *rig) open() (err error) {
	core, logs := observer.New(zap.InfoLevel)
	r.logs = logs
	r.Store, err = Open(Config{Disk: r.disk, Boot: fmt.Sprint("boot ", r.boots), Mount: r.mount, MaxOpen: r.maxOpen, Log: zap.New(core)})
	return err
}

func (r *rig) reopen() {
	must(r.t, r.Close())
	must(r.t, r.open())
}

// die ends the store's process at once.
func (r *rig) die() {
	r.memory.DieIn(0)
	if r.Store != nil {
		r.Close()
	}
	r.memory.Restart()
}

func (r *rig) kill() {
	r.die()
	must(r.t, r.open())
}

func (r *rig) powerCut(keep float64) {
	r.die()
	r.memory.PowerCut(keep)
	r.boots++
	must(r.t, r.open())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ref(ino uint64) *wire.Object { return &wire.Object{Ino: ino, Index: 2, Group: uint32(ino%2) + 1} }

func at(off int64, n int) []*wire.Run { return span.Runs(span.Of(off, off+int64(n))) }

// noise returns bytes that are never zero.
func noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte(binary.LittleEndian.AppendUint64(make([]byte, 24), seed))).Read(b)
	for i := range b {
		b[i] = max(b[i], 1)
	}
	return b
}

func (r *rig) write(o *wire.Object, off int64, data []byte) *wire.ObjectState {
	r.t.Helper()
	state, err := r.Write(Request{Object: o}, at(off, len(data)), data)
	must(r.t, err)
	return state
}

func (r *rig) syncObject(o *wire.Object) *wire.ObjectState {
	r.t.Helper()
	state, err := r.Stat(Request{Object: o})
	if err == nil {
		err = r.Sync(o)
	}
	must(r.t, err)
	return state
}

func (r *rig) space(o *wire.Object, off, n int64, punch, reserve bool) *wire.ObjectState {
	r.t.Helper()
	state, err := r.Space(Request{Object: o}, off, n, punch, reserve)
	must(r.t, err)
	return state
}

func (r *rig) read(o *wire.Object, off int64, n int) ([]byte, error) {
	out := bytes.Repeat([]byte{0xee}, n)
	n, _, err := r.Read(Request{Object: o}, at(off, n), out)
	return out[:n], err
}

func (r *rig) want(o *wire.Object, off int64, want []byte) {
	r.t.Helper()
	got, err := r.read(o, off, len(want))
	if err != nil || !bytes.Equal(got, want) {
		r.t.Fatalf("reading %d bytes at %d gave %d other ones, error %v", len(want), off, len(got), err)
	}
}

func (r *rig) wantEIO(o *wire.Object, off int64, n int) {
	r.t.Helper()
	if _, err := r.read(o, off, n); !errors.Is(err, syscall.EIO) {
		r.t.Fatalf("reading %d bytes at %d: error %v, want EIO", n, off, err)
	}
}

func (r *rig) wantLength(o *wire.Object, want int64) {
	r.t.Helper()
	if state, err := r.Stat(Request{Object: o}); err != nil || state.Length != want {
		r.t.Fatalf("state %v, error %v, want length %d", state, err, want)
	}
}

// flip changes one stored bit.
func (r *rig) flip(name string, off int64) {
	f, err := r.disk.Open(name)
	must(r.t, err)
	defer f.Close()
	b := make([]byte, 1)
	must(r.t, f.ReadAt(b, off))
	b[0] ^= 4
	must(r.t, f.WriteSync(b, off))
}

func truncate(o *wire.Object, size int64) {
	o.Generation++
	o.Cuts = append(o.Cuts, &wire.Cut{Generation: o.Generation, Size: size})
	o.End, o.Size = min(o.End, size), min(o.Size, size)
}
