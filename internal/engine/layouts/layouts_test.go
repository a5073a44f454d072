package layouts

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A fake is one file on two servers, with its client and its donor. It lists what they are asked to do.
type fake struct {
	Inode // for the methods that no test here comes to
	topology.Server
	mon   *monitor.Monitor
	calls []string
	// content has a hole at each dot.
	content string
	// races is how many of the next reads meet a write.
	races int
}

func newFile(content string) (*fake, *Manager) {
	f := &fake{mon: monitor.New(time.Minute), content: content}
	return f, NewManager(f.mon, f, topology.NewView(f.mon, f, f))
}

func (f *fake) did(format string, args ...any) error {
	f.calls = append(f.calls, fmt.Sprintf(format, args...))
	return nil
}

func (f *fake) want(t *testing.T, calls string) {
	t.Helper()
	expect.Equal(t, "the calls", strings.Join(f.calls, ", "), calls)
}

func (f *fake) Enter(uint64) Inode {
	f.mon.Lock()
	return f
}

func (f *fake) Meta() *wire.Inode {
	l, _ := layout.Layout{StripeSize: 4096}.Resolve(2)
	return &wire.Inode{Mode: syscall.S_IFREG, Layout: wire.FromLayout(l)}
}

func (f *fake) Leave()                                             { f.mon.Unlock() }
func (f *fake) Refresh(context.Context) error                      { return nil }
func (f *fake) MapVersion() uint64                                 { return 1 }
func (f *fake) Inline() bool                                       { return false }
func (f *fake) Ino() uint64                                        { return 7 }
func (f *fake) OpenSource(context.Context, uint64) (Source, error) { return f, nil }
func (f *fake) OpenDonor(context.Context, uint64) (Donor, error)   { return f, nil }
func (f *fake) ChangeID() data.ChangeID                            { return data.ChangeID{Size: int64(len(f.content))} }
func (f *fake) Settle(context.Context) (data.ChangeID, error)      { return f.ChangeID(), nil }
func (f *fake) Reservations() *objects.Reservations                { return objects.NewReservations(nil) }
func (f *fake) CheckSize(context.Context, int64) error             { return nil }
func (f *fake) Extend(_ context.Context, size int64) error         { return f.did("extend to %d", size) }
func (f *fake) Reserve(context.Context, int64, int64) error        { return f.did("reserve") }
func (f *fake) Sync(context.Context) error                         { return f.did("sync") }
func (f *fake) Swap(context.Context, data.ChangeID) error          { return f.did("swap") }
func (f *fake) Close(context.Context) error                        { return f.did("close") }

func (f *fake) MapSince(context.Context, uint64) (*wire.ClusterMap, error) {
	return &wire.ClusterMap{Version: 1}, nil
}

func (f *fake) Servers(context.Context, []uint32, uint64) ([]layout.ServerID, error) {
	return []layout.ServerID{1, 2}, nil
}

func (f *fake) SetLayout(_ context.Context, _ wire.Method[*wire.SetLayoutRequest, *wire.ChangeReply], req *wire.SetLayoutRequest) error {
	return f.did("set %v", req.Layout.Value())
}

func (f *fake) CreateDonor(_ context.Context, _ uint64, l *layout.Layout) (uint64, error) {
	return 8, f.did("create %d by %d", l.StripeCount, l.StripeSize)
}

func (f *fake) WithObjects(context.Context, func(*objects.Client, objects.File) error) error {
	return nil
}

func (f *fake) Seek(_ context.Context, off int64, hole bool) (int64, error) {
	at := strings.IndexFunc((f.content + ".")[off:], func(r rune) bool { return (r == '.') == hole })
	if at < 0 {
		return 0, syscall.ENXIO
	}
	return off + int64(at), nil
}

func (f *fake) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	if f.races > 0 {
		f.races, f.content = f.races-1, f.content+"x"
	}
	return copy(p, f.content[off:]), nil
}

func (f *fake) WriteAt(_ context.Context, p []byte, off int64) error {
	return f.did("write %s at %d", p, off)
}

func TestMigrationKeepsHolesAndSyncsBeforeTheSwap(t *testing.T) {
	f, m := newFile("ab..c...")
	moved, err := m.Migrate(t.Context(), wire.RootIno, 7, layout.Layout{StripeSize: 8192})
	expect.NoError(t, err)
	expect.Equal(t, "moved", moved, true)
	f.want(t, "create 2 by 8192, write ab at 0, write c at 4, extend to 8, sync, swap, close, close")
}

func TestFileThatChangesIsCopiedAnewAndThenLeftAlone(t *testing.T) {
	const inVain = "create 2 by 8192, close, "
	f, m := newFile("a")
	f.races = 1
	_, err := m.Migrate(t.Context(), wire.RootIno, 7, layout.Layout{StripeSize: 8192})
	expect.NoError(t, err)
	f.want(t, inVain+"create 2 by 8192, write ax at 0, sync, swap, close, close")

	f.races, f.calls = migrateAttempts, nil
	_, err = m.Migrate(t.Context(), wire.RootIno, 7, layout.Layout{StripeSize: 8192})
	expect.Error(t, "the migration", err, syscall.EBUSY)
	f.want(t, strings.Repeat(inVain, migrateAttempts)+"close")
}

func TestOnlyANewShapeTakesACopy(t *testing.T) {
	f, m := newFile("a")
	moved, err := m.Migrate(t.Context(), wire.RootIno, 7, layout.Layout{StripeSize: 4096})
	expect.NoError(t, err)
	expect.Equal(t, "moved to the same layout", moved, false)
	atSync := layout.Layout{Durable: layout.DurableAtFsync}
	moved, err = m.Migrate(t.Context(), wire.RootIno, 7, atSync)
	expect.NoError(t, err)
	expect.Equal(t, "moved to another durability", moved, true)
	f.want(t, fmt.Sprintf("close, set %v, close", atSync))
}

func TestBadLayoutsReachNoServer(t *testing.T) {
	f, m := newFile("")
	expect.Error(t, "a negative count", m.Set(t.Context(), 7, KeyHolder, layout.Layout{StripeCount: -7}, false), syscall.EINVAL)
	expect.Error(t, "an unknown key", m.Unset(t.Context(), 7, KeyHolder, "colour"), syscall.EINVAL)
	f.want(t, "")
}
