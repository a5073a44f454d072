package data

import (
	"context"
	"iter"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A fake is one file with its inode and its metadata server.
type fake struct {
	File
	session *session.Session
	meta    *wire.Inode
	lease   wire.Lease
	changed monitor.Signal
	object  fakeObject

	commits []*wire.CommitRequest
	gaveUp  bool
	failure error
	// allow is the answer to a request for quota.
	allow error
}

// withFile runs a test with the mutex, on an empty file under an exclusive lease.
func withFile(t *testing.T, inline bool, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		l := wire.FromLayout(layout.Layout{Distribution: layout.Simple, StripeSize: 1 << 20, StripeCount: 1, InlineSize: 100})
		mon, f := monitor.New(time.Minute), &fake{session: &session.Session{ID: 1}, lease: wire.Lease_LEASE_EXCLUSIVE}
		f.meta = &wire.Inode{Ino: 7, Mode: syscall.S_IFREG | 0o644, Layout: l, Groups: []uint32{1}, Inline: inline}
		f.Init(&Client{
			Monitor: mon, Server: f, Objects: &f.object, SendAll: f.Writer.SendOpen, Log: zap.NewNop(), Failures: new(logonce.Set[string]),
			ReadAhead: readahead.NewPool(mon, 8<<20), WriteBehind: writebehind.NewPool(mon, 8<<20),
		}, f)
		defer mon.Join()
		defer mon.Stop()
		mon.Lock()
		defer mon.Unlock()
		test(t, f)
	})
}

func (f *fake) Meta() *wire.Inode                                 { return f.meta }
func (f *fake) Held() wire.Lease                                  { return f.lease }
func (f *fake) Access() (uint64, *wire.Inode, []*wire.Capability) { return 0, nil, nil }
func (f *fake) Changed() *monitor.Signal                          { return &f.changed }
func (f *fake) Path() string                                      { return "/fake" }
func (f *fake) Restate()                                          {}
func (f *fake) Activate()                                         {}
func (f *fake) Reweigh()                                          {}
func (f *fake) GiveUp()                                           { f.gaveUp = true }
func (f *fake) Fail(err error)                                    { f.failure = err }
func (f *fake) Lose(s *session.Session)                           { s.End(); f.Discard() }

func (f *fake) Allow(context.Context, *wire.AllowRequest) (*wire.View, error) {
	return &wire.View{}, f.allow
}

func (f *fake) Commit(_ context.Context, _ *session.Session, req *wire.CommitRequest, _ time.Time) error {
	f.commits, f.meta = append(f.commits, req), proto.CloneOf(f.meta)
	f.meta.Size, f.meta.Inline = max(f.meta.Size, req.Change.GetSize()), f.meta.Inline && !req.Spilled
	if req.BeginWriting {
		f.meta.Writing = wire.Writing_WRITING_EXCLUSIVE
	}
	return nil
}

func (f *fake) write(t *testing.T, text string, off int64) {
	t.Helper()
	check(t, f.Writer.WriteBehind(f.session, []byte(text), off, nil))
}

func (f *fake) wantContent(t *testing.T, want string) {
	t.Helper()
	p := make([]byte, 200)
	size, err := f.Reader.Read(t.Context(), f.session, extent.Contiguous(p, 0))
	if check(t, err); string(p[:size]) != want {
		t.Errorf("read %q, want %q", p[:size], want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fakeObject is the one object of a file. Each write takes a second.
type fakeObject struct {
	Objects // nil, for the calls that no test makes

	mu       sync.Mutex
	bytes    []byte
	verifier uint64
	writeErr error
	// readable, if not 0, is where lost bytes begin.
	readable int64
	durable  bool
}

func (o *fakeObject) Stat(context.Context, objects.File) ([]objects.State, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return []objects.State{{Length: int64(len(o.bytes)), Losses: o.verifier}}, nil
}

func (o *fakeObject) Sync(ctx context.Context, f objects.File, _ []int) ([]objects.State, error) {
	return o.Stat(ctx, f)
}

func (o *fakeObject) Read(ctx context.Context, f objects.File, segments iter.Seq[split.Segment], size int64) ([]objects.State, error) {
	for s := range segments {
		end := min(s.Offset+int64(len(s.Buf)), size)
		if o.readable != 0 && end > o.readable {
			return nil, objects.ErrUnreadable
		}
		copy(s.Buf, o.bytes[s.Offset:end])
	}
	return o.Stat(ctx, f)
}

func (o *fakeObject) Write(ctx context.Context, f objects.File, segments iter.Seq[split.Segment], _ int64) ([]objects.State, error) {
	if time.Sleep(time.Second); o.writeErr != nil {
		return nil, o.writeErr
	}
	o.mu.Lock()
	for s := range segments {
		o.bytes = append(o.bytes, make([]byte, max(0, int(s.Offset)+len(s.Buf)-len(o.bytes)))...)
		copy(o.bytes[s.Offset:], s.Buf)
	}
	o.mu.Unlock()
	return o.Stat(ctx, f)
}

func (o *fakeObject) WriteDurably(ctx context.Context, f objects.File, p []byte) ([]objects.State, error) {
	o.durable = true
	return o.Write(ctx, f, extent.Contiguous(p, 0).Segments, 0)
}
