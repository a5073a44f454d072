package kernelsize

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/leases/leasestest"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// A fake is one open file that has lost its read lease, with its server and the kernel.
type fake struct {
	*leasestest.Client
	leases.NoKernel
	watcher *Watcher[*fake]
	lease   leases.Inode
	entry   icache.Entry
	told    Told
	quiet   []uint64
	err     error
}

func (f *fake) Lease() *leases.Inode { return &f.lease }
func (f *fake) Entry() *icache.Entry { return &f.entry }
func (f *fake) Told() *Told          { return &f.told }
func (f *fake) Reading() bool        { return true }
func (f *fake) Size() int64          { return f.lease.Meta().Size }
func (f *fake) Knows(uint64) bool    { return true }

// Refresh finds the file 100 bytes longer each time.
func (f *fake) Refresh(context.Context) error {
	old := f.lease.Meta()
	f.lease.Install(f.View(&wire.Inode{Ino: 7, Mode: syscall.S_IFREG, Nlink: 1, Version: old.GetVersion() + 1, Size: old.GetSize() + 100}, wire.Lease_LEASE_READ), time.Now())
	return nil
}

func (f *fake) FindQuiet(_ context.Context, _ *session.Session, files []*wire.KnownSize) ([]uint64, error) {
	f.Note("ask at %d", files[0].Size)
	return f.quiet, f.err
}

func (f *fake) RaiseSize(_ uint64, size int64) {
	f.Monitor.Lock()
	defer f.Monitor.Unlock()
	f.Note("tell %d, in use: %v", size, !f.lease.Idle())
}

func (f *fake) pollAfter(d time.Duration) {
	f.Pass(d)
	f.watcher.StartIfDue(time.Now())
	f.Pass(0)
}

func withFile(t *testing.T, test func(*testing.T, *fake)) {
	leasestest.Run(t, func(t *testing.T, c *leasestest.Client) {
		f, cache := &fake{Client: c}, icache.New[*fake](1<<20)
		f.watcher = NewWatcher(c.Monitor, Config[*fake]{Cache: cache, Inode: func(f *fake) Inode { return f }, Use: cache.Get, Leases: c.Leases, Server: f})
		c.Leases.SetKernel(f)
		c.Init(&f.lease, 7)
		cache.Add(7, f, &f.entry)
		cache.Activate(f)
		_ = f.Refresh(t.Context())
		f.pollAfter(0)
		f.lease.GiveUp(wire.Lease_LEASE_HOLD)
		f.Pass(0)
		f.WantCalls(t, "release 7:HOLD")
		test(t, f)
	})
}

func TestSizeIsToldOnceTheWriterIsQuiet(t *testing.T) {
	withFile(t, func(t *testing.T, f *fake) {
		f.watcher.Tell(f) // with no lease to keep it true
		f.pollAfter(pollInterval)
		f.pollAfter(pollInterval / 2)
		f.WantCalls(t, "ask at 100")
		f.quiet = []uint64{7}
		f.pollAfter(pollInterval)
		f.WantCalls(t, "ask at 100, tell 200, in use: true")
		f.pollAfter(pollInterval)
		f.WantCalls(t, "")
	})
}

func TestLeaseThatCameBackSparesTheServer(t *testing.T) {
	withFile(t, func(t *testing.T, f *fake) {
		_ = f.Refresh(t.Context())
		f.pollAfter(pollInterval)
		f.WantCalls(t, "tell 200, in use: true")
	})
}

func TestOlderServerIsAskedSeldom(t *testing.T) {
	withFile(t, func(t *testing.T, f *fake) {
		f.err = &wire.Error{Code: wire.CodeRefused, Message: "the server does not know request 99"}
		f.pollAfter(pollInterval)
		f.pollAfter(pollPause / 2)
		f.WantCalls(t, "ask at 100")
		f.pollAfter(pollPause / 2)
		f.WantCalls(t, "ask at 100")
	})
}
