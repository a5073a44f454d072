package keys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	mib = 1 << 20
	// overshoot is what docs/quotas.md states for a small limit. The disks' own records come on top.
	overshoot, diskRecords = 32 * mib, 256 << 10
)

var (
	alicesQuota = &wire.QuotaSubject{Uid: aliceUID}
	teamsQuota  = &wire.QuotaSubject{Kind: wire.QuotaKind_QUOTA_KIND_GROUP, Gid: teamGID}
)

func (r *rig) limit(subject *wire.QuotaSubject, bytes int64) {
	get(admin.SetQuota(r.t.Context(), r.pool(r.key, nil), &wire.SetQuotaRequest{Subject: subject, MaxBytes: &bytes}))(r.t)
}

// awaitUsage waits until a quota is charged for that much, give or take the disks' own records.
func (r *rig) awaitUsage(subject *wire.QuotaSubject, want int64) {
	r.t.Helper()
	pool := r.pool(r.key, nil)
	cluster.Await(r.t, fmt.Sprint("a usage of ", want), func() bool {
		got := get(admin.GetQuota(r.t.Context(), pool, subject))(r.t)[0].Bytes
		return got >= want && got <= want+diskRecords
	})
}

// A rogue is a client that takes no notice of its grants, and says of its files only what a test makes it say.
type rogue struct {
	*session
	io  *objects.Client
	dir uint64
}

func (r *rig) rogue(key auth.Key) *rogue {
	s := r.session(key)
	io := objects.New(objects.Config{Key: key, Timeout: time.Minute, FetchMap: func(ctx context.Context) (*wire.ClusterMap, error) {
		return rpc.Call(ctx, s.pool, wire.GetMap, &wire.Empty{})
	}})
	ctx, stop := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for req := (&wire.PollRequest{Session: s.id}); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = rpc.Call(ctx, s.pool, wire.Poll, req) // only to stay alive
		}
	})
	r.t.Cleanup(func() {
		stop()
		polling.Wait()
		io.Close()
	})
	return &rogue{s, io, s.lookup("shared").Inode.Ino}
}

// A rogueFile is a file as its rogue last heard of it.
type rogueFile struct {
	*rogue
	view *wire.View
}

// create makes a file of the team's, and gets the capabilities for its objects.
func (g *rogue) create(entry string) *rogueFile {
	req := &wire.CreateRequest{Caller: g.caller(), Name: name(g.dir, entry), Mode: syscall.S_IFREG | 0o666, Gid: teamGID}
	f := &rogueFile{g, get(rpc.Call(g.t.Context(), g.pool, wire.Create, req))(g.t).Subject}
	check(g.t, f.commit(&wire.CommitRequest{BeginWriting: true}))
	return f
}

// createUnnamed leaves the folder as it is, so that no lease on it is recalled from a rogue.
func (g *rogue) createUnnamed() *rogueFile { return g.create("") }

func (f *rogueFile) commit(req *wire.CommitRequest) error {
	req.Caller, req.Ino = f.caller(), f.view.Inode.Ino
	reply, err := rpc.Call(f.t.Context(), f.pool, wire.Commit, req)
	if err == nil {
		f.view = reply.Subject
	}
	return err
}

func (f *rogueFile) setAttr(c *wire.AttrChange) error {
	reply, err := rpc.Call(f.t.Context(), f.pool, wire.SetAttr, &wire.SetAttrRequest{Caller: f.caller(), Ino: f.view.Inode.Ino, Change: c})
	if err == nil {
		f.view = reply.Subject
	}
	return err
}

// claim reports that each object takes that many bytes.
func (f *rogueFile) claim(bytes int64) {
	check(f.t, f.commit(&wire.CommitRequest{Used: slices.Repeat([]int64{bytes}, len(f.view.Inode.Groups))}))
}

func (f *rogueFile) objects() objects.File {
	n := f.view.Inode
	return objects.File{Inode: n, Map: get(striping.New(n.Layout.Value()))(f.t), Session: f.id, MapVersion: f.view.MapVersion, Capabilities: f.view.Capabilities}
}

func (f *rogueFile) write(data []byte, off int64) error {
	_, err := f.io.Write(f.t.Context(), f.objects(), slices.Values([]split.Segment{{Offset: off, Buf: data}}), 0)
	return err
}

func (f *rogueFile) writeMiB(off int64) error { return f.write(large[:mib], off) }

func (f *rogueFile) reserveMiB(off int64) error {
	_, err := f.io.Space(f.t.Context(), f.objects(), objects.Space{Offset: off, Length: mib, Reserve: true})
	return err
}

// fill adds one MiB after another until that is refused. It gives up far past any limit here.
func fill(add func(off int64) error) error {
	for off := int64(0); off < 3*overshoot; off += mib {
		if err := add(off); errors.Is(err, syscall.EDQUOT) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("the writer was never refused")
}

// taken asks the I/O servers what the files take.
func taken(files ...*rogueFile) (bytes int64) {
	for _, f := range files {
		for _, state := range get(f.io.Stat(f.t.Context(), f.objects()))(f.t) {
			bytes += state.Used
		}
	}
	return bytes
}

func wantWithinOvershoot(t *testing.T, bytes, limit int64) {
	t.Helper()
	if t.Logf("the overshoot is %d KiB", (bytes-limit)>>10); bytes < limit || bytes > limit+overshoot+diskRecords {
		t.Fatalf("the files take %d bytes under a limit of %d", bytes, limit)
	}
}

func TestAClientThatIgnoresItsQuotaIsStopped(t *testing.T) {
	r := newRig(t)
	const limit = 4 * mib
	r.limit(&wire.QuotaSubject{Kind: wire.QuotaKind_QUOTA_KIND_USER_DEFAULT}, limit)
	f := r.rogue(r.issue(aliceUID)).create("f")
	check(t, fill(f.writeMiB))
	used := taken(f)
	wantWithinOvershoot(t, used, limit)
	r.awaitUsage(alicesQuota, used)

	const far = 1 << 30
	for _, lie := range []int64{0, 1 << 40} {
		f.claim(lie)
		expect.Error(t, "a write after a false report", f.write(large, far), syscall.EDQUOT)
	}
	stripped := &rogueFile{f.rogue, proto.CloneOf(f.view)}
	for _, c := range stripped.view.Capabilities {
		c.ChargeTo = 0
	}
	expect.Error(t, "a write whose capability names no file to charge", stripped.writeMiB(far), syscall.EACCES)

	// Overwriting, reading, punching, truncating and removing still work.
	check(t, f.write(large[mib:2*mib], 0))
	back := make([]byte, mib)
	get(f.io.Read(t.Context(), f.objects(), slices.Values([]split.Segment{{Buf: back}}), mib))(t)
	expect.Equal(t, "the overwritten bytes", bytes.Equal(back, large[mib:2*mib]), true)
	get(f.io.Space(t.Context(), f.objects(), objects.Space{Length: 8 * mib, Punch: true}))(t)
	r.awaitUsage(alicesQuota, taken(f))
	check(t, f.commit(&wire.CommitRequest{Spilled: true, Change: &wire.AttrChange{Size: new(int64(far))}}))
	check(t, f.setAttr(&wire.AttrChange{Size: new(int64(0))}))
	r.awaitUsage(alicesQuota, 0)
	check(t, f.writeMiB(0))
	get(rpc.Call(t.Context(), f.pool, wire.Remove, &wire.RemoveRequest{Caller: f.caller(), Name: name(f.dir, "f")}))(t)
	check(t, f.commit(&wire.CommitRequest{Release: &wire.Held{Ino: f.view.Inode.Ino, Seq: f.view.Seq}}))
	r.awaitUsage(alicesQuota, 0)
	if f.writeMiB(0) == nil {
		t.Error("a deleted file was written")
	}
}

func TestTheOvershootDoesNotGrowWithTheNumberOfFiles(t *testing.T) {
	const limit, count = 8 * mib, 48
	for kind, add := range map[string]func(*rogueFile, int64) error{"group": (*rogueFile).writeMiB, "folder": (*rogueFile).reserveMiB} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t)
			check(t, r.admin.SetLayout(t.Context(), "/shared", layout.Layout{Copies: 2}))
			rogues := []*rogue{r.rogue(r.issue(aliceUID, teamGID)), r.rogue(r.issue(bobUID, teamGID))}
			subject := teamsQuota
			if kind == "folder" {
				subject = &wire.QuotaSubject{Ino: rogues[0].dir}
			}
			r.limit(subject, limit)
			var files []*rogueFile
			for i := range count {
				f := rogues[i%2].createUnnamed()
				_ = call(t, f.pool, wire.Allow.Op, &wire.AllowRequest{Caller: f.caller(), Ino: f.view.Inode.Ino, Bytes: limit / 2}) // as much as it can get
				files = append(files, f)
			}
			var all sync.WaitGroup
			failures := make([]error, count)
			for i, f := range files {
				all.Go(func() { failures[i] = fill(func(off int64) error { return add(f, off) }) })
			}
			all.Wait()
			check(t, errors.Join(failures...))
			wantWithinOvershoot(t, taken(files...), limit)
			r.awaitUsage(subject, taken(files...))
		})
	}
}

func TestUnreportedBytesCannotBeMovedUnderAQuota(t *testing.T) {
	r := newRig(t)
	r.limit(teamsQuota, mib)
	g := r.rogue(r.issue(aliceUID, teamGID))
	file, donor := g.create("file"), g.createUnnamed()
	check(t, donor.setAttr(&wire.AttrChange{Gid: new(uint32(aliceUID))}))
	get(donor.io.Space(t.Context(), donor.objects(), objects.Space{Length: 2 * overshoot, Reserve: true}))(t)
	expect.Error(t, "a chgrp", donor.setAttr(&wire.AttrChange{Gid: new(uint32(teamGID))}), syscall.EDQUOT)
	swap := &wire.SwapRequest{Caller: g.caller(), Ino: file.view.Inode.Ino, Donor: donor.view.Inode.Ino}
	expect.Error(t, "a swap", call(t, g.pool, wire.Swap.Op, swap), syscall.EDQUOT)
}

func TestAGrantIsHonouredAfterTheRoomHasGone(t *testing.T) {
	r := newRig(t)
	r.limit(teamsQuota, 100*mib)
	check(t, r.admin.WriteFile(t.Context(), "/shared/empty", nil, 0o666))
	check(t, errors.Join(r.admin.Chown(t.Context(), "/shared/empty", -1, teamGID), r.admin.Chmod(t.Context(), "/shared/empty", 0o666)))
	honest := get(r.dial(r.issue(teamGID)).OpenFile(t.Context(), "/shared/honest", os.O_RDWR|os.O_CREATE, 0o666))(t)
	g := r.rogue(r.issue(aliceUID, teamGID))
	granted, hog := g.createUnnamed(), g.createUnnamed()
	get(hog.io.Space(t.Context(), hog.objects(), objects.Space{Length: 2 * overshoot, Reserve: true}))(t)
	const buffered = 300 << 10
	for off := 0; off < buffered; off += 1024 {
		get(honest.Write(large[off : off+1024]))(t)
	}

	r.limit(teamsQuota, mib)
	check(t, honest.Sync())
	_, err := honest.Write(large)
	expect.Error(t, "an honest write past the limit", err, syscall.EDQUOT)
	get(honest.WriteAt(large[:buffered], 0))(t)
	check(t, honest.Close())
	expect.Equal(t, "what was acknowledged", bytes.Equal(get(r.admin.ReadFile(t.Context(), "/shared/honest"))(t), large[:buffered]), true)

	expect.Equal(t, "the grant", granted.view.GetAllowance(), mib)
	check(t, granted.writeMiB(0))
	expect.Error(t, "a write past the grant", granted.writeMiB(mib), syscall.EDQUOT)

	// Inline content passes no I/O server.
	acquire := &wire.AcquireRequest{Caller: g.caller(), Ino: g.lookup("shared", "empty").Inode.Ino, Want: wire.Want_WANT_EXCLUSIVE}
	inline, size := &rogueFile{g, get(rpc.Call(t.Context(), g.pool, wire.Acquire, acquire))(t).View}, &wire.AttrChange{Size: new(int64(1000))}
	expect.Error(t, "inline content", inline.commit(&wire.CommitRequest{Change: size, Data: large[:1000]}), syscall.EDQUOT)
	expect.Error(t, "room for inline content", inline.setAttr(size), syscall.EDQUOT)
}

func TestAnHonestUserKeyFillsItsQuotaWithManyFilesOpen(t *testing.T) {
	r := newRig(t)
	const limit, piece = 12 * mib, 64 << 10
	r.limit(alicesQuota, limit)
	alice := r.dial(r.issue(aliceUID))
	var written int64
	for i := range 40 {
		idle := get(alice.Create(t.Context(), fmt.Sprint("/shared/", i)))(t)
		written += int64(get(idle.Write(large[:piece]))(t))
		check(t, idle.Sync())
		defer func() { check(t, idle.Close()) }()
	}
	f := get(alice.Create(t.Context(), "/shared/large"))(t)
	var err error
	for n := 0; err == nil && written < 2*limit; written += int64(n) {
		n, err = f.Write(large[:piece])
	}
	expect.Error(t, "filling", err, syscall.EDQUOT)
	check(t, f.Close())
	if written < limit-piece-diskRecords || written > limit {
		t.Errorf("%d bytes were written", written)
	}
	r.awaitUsage(alicesQuota, written)
	check(t, alice.Truncate(t.Context(), "/shared/large", mib))
	get(alice.Migrate(t.Context(), "/shared/large", layout.Layout{StripeSize: piece}))(t)
	r.awaitUsage(alicesQuota, mib+40*piece)
}

func TestMeteredWritesCarryOnThroughRestarts(t *testing.T) {
	c := startProcesses(t)
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", "user.key")
	c.PFS("quota", "set", "--user", "1001", "--bytes", "4M")
	user := dialFile(c, c.Path("user.key"))
	f := get(user.Create(t.Context(), "/f"))(t)
	const piece = 256 << 10
	written := 0
	for _, server := range []*cluster.Server{c.Meta, c.IO[0]} {
		for range 3 {
			written += get(f.Write(large[written : written+piece]))(t)
		}
		server.Kill()
		server.Start()
	}
	get(f.Write(large[written:]))(t)
	_, err := f.Write(large)
	expect.Error(t, "a write past the limit", err, syscall.EDQUOT)
	check(t, f.Close())
	expect.Equal(t, "what was acknowledged", bytes.Equal(get(user.ReadFile(t.Context(), "/f"))(t), large), true)
	c.PFS("fsck")
}

func TestStatfsShowsAGroupOnlyToThoseWhoseFilesItWouldGet(t *testing.T) {
	r := newRig(t)
	r.limit(teamsQuota, mib)
	check(t, r.admin.Chown(t.Context(), "/shared", -1, teamGID))
	check(t, r.admin.Chmod(t.Context(), "/shared", 0o775|os.ModeSetgid))
	s := r.session(r.key)
	view := s.lookup("shared")
	dir := view.Inode.Ino
	check(t, call(t, s.pool, wire.CloseSession.Op, s.caller()))
	shown := func(key auth.Key) []*wire.Quota {
		return get(rpc.Call(t.Context(), r.pool(key, nil), wire.Capacity, &wire.InodeRequest{Ino: dir}))(t).Quotas
	}
	expect.Equal(t, "the quotas shown to a member", len(shown(r.issue(bobUID, teamGID))), 1)
	expect.Equal(t, "those shown to a stranger", len(shown(r.issue(aliceUID))), 0)
	check(t, r.admin.Chmod(t.Context(), "/shared", 0o777|os.ModeSetgid))
	list := shown(r.issue(aliceUID))
	want := &wire.Quota{Kind: teamsQuota.Kind, Gid: teamGID, Files: 1, MaxBytes: mib}
	if len(list) != 1 || !proto.Equal(list[0], want) {
		t.Errorf("a stranger who may write is shown %v", list)
	}
}

func TestAWriteThatIsNotSetAsideStillSucceeds(t *testing.T) {
	r := newRig(t)
	r.limit(alicesQuota, 100*mib)
	alice, data := r.dial(r.issue(aliceUID)), bytes.Repeat(large, 12)
	f := get(alice.Create(t.Context(), "/shared/f"))(t)
	get(f.Write(data))(t)
	check(t, errors.Join(f.Close(), alice.Close()))
	r.awaitUsage(alicesQuota, int64(len(data)))
	pool := r.pool(r.key, nil)
	cluster.Await(t, "nothing to be set aside", func() bool { return get(admin.GetQuota(t.Context(), pool, alicesQuota))(t)[0].SetAside == 0 })
}
