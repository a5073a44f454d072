package recovery_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/cmd/pfs/internal/recovery"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestLiveBytesComeFirstAndOlderOnesFillIn(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	r.write(f, 0, units("aaaa"))
	r.setAside(1)
	r.write(f, 0, units("bbbbbbbb"))
	r.lose(1)
	r.wantCopy(f, units("babab.b"), inUnits(1, 2, 3, 4), inUnits(5, 6, 7, 8))
	r.wantContent(f, units("b"), true)

	// What has been written since the loss stays.
	r.write(f, 3*unit, units("c"))
	r.wantReport(must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false)), inUnits(1, 2), inUnits(5, 6, 7, 8))
	r.wantContent(f, units("babcb"), true)
	r.awaitEntries(1)

	must(r.SetAttr(t.Context(), f.Ino(), f, &wire.AttrChange{Size: new(int64(5 * unit))}))
	r.awaitEntries(0)
	r.wantContent(f, units("babcb"), false)
}

func TestAnImmutableFileIsRepairedAndStaysImmutable(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	r.write(f, 0, units("aaaa"))
	r.setAside(1)
	check(t, r.SetFlags(t.Context(), f.Ino(), wire.FlagImmutable))
	r.lose(1)
	r.wantReport(must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false)), inUnits(1, 2, 3, 4), nil)
	r.wantContent(f, units("aaaa"), false)
	if _, err := f.Write(t.Context(), units("b"), 0, 0); !errors.Is(err, syscall.EPERM) {
		t.Errorf("a write after the repair gave %v", err)
	}
}

func TestNewestBytesThatPassTheirChecksumsWin(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	r.write(f, 0, units("a"))
	r.setAside(0)
	r.write(f, 0, units("b"))
	r.setAside(0)
	for _, content := range r.old {
		if len(content) == unit && content[0] == 'b' {
			content[5000] = '?'
		}
		if len(content) == unit {
			content[9000] = '?'
		}
	}
	r.lose(0)
	want := units("b")
	copy(want[4096:8192], units("a"))
	clear(want[8192:12288])
	r.wantCopy(f, want, recovery.Ranges{{End: 8192}, {Start: 12288, End: unit}}, recovery.Ranges{{Start: 8192, End: 12288}})
}

func TestOlderVersionOfARewrittenFileIsGivenWhole(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	r.write(f, 0, []byte("the older and longer text"))
	r.setAside(0)
	must(r.SetAttr(t.Context(), f.Ino(), f, &wire.AttrChange{Size: new(int64(0))}))
	r.write(f, 0, []byte("new"))
	r.lose(0)
	r.wantCopy(f, []byte("the older and longer text"), recovery.Ranges{{End: 25}}, nil)
}

func TestSparseFileThatWasMigrated(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	const gap = 200
	content := units("a" + strings.Repeat(".", gap-1) + "z..")
	r.write(f, 0, units("a"))
	r.write(f, gap*unit, units("z"))
	must(r.SetAttr(t.Context(), f.Ino(), f, &wire.AttrChange{Size: new(int64(len(content)))}))
	must(r.Layouts.Migrate(t.Context(), wire.RootIno, f.Ino(), layout.Layout{StripeCount: 1, Servers: []layout.ServerID{2}}))
	r.setAside(1)
	r.lose(1)
	if used := r.wantCopy(f, content, inUnits(0, gap+1), nil); used > 4*unit {
		t.Errorf("the copy takes %d bytes", used)
	}
	owned := must(r.survey().Owners(t.Context()))
	if !slices.ContainsFunc(owned, func(o quarantine.Owned) bool { return o.Ino == f.Ino() && o.Path == "/f" }) {
		t.Errorf("the entries are %v", owned)
	}
	r.wantReport(must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false)), inUnits(0, gap+1), nil)
	r.wantContent(f, content, false)
	if used := must(r.GetAttr(t.Context(), f.Ino())).Used; used > 4*unit {
		t.Errorf("the file takes %d bytes", used)
	}
	r.awaitEntries(0)
}

func TestServerThatIsDown(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	r.write(f, 0, units("aaa"))
	r.setAside(0)
	r.write(f, 0, units("bbb"))
	check(t, f.Close(t.Context()))
	r.lose(0)
	r.stop(1)
	r.wantCopy(f, units("a.a"), inUnits(0, 1, 2, 3), inUnits(1, 2))
	report := must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false))
	if r.wantReport(report, inUnits(0, 1, 2, 3), inUnits(1, 2)); len(report.Trouble) != 1 {
		t.Errorf("the trouble is %v", report.Trouble)
	}
	r.start(1)
	r.wantCopy(f, units("aba"), nil, nil)
}

func TestEntryLeavesWithItsFileOrOnAnAdminsWord(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"removed", "purged"} {
		f := r.create(name)
		r.write(f, 0, []byte(name))
		check(t, f.Close(t.Context()))
	}
	r.setAside(0)
	r.lose(0)
	r.awaitEntries(2)
	check(t, r.Remove(t.Context(), engine.Name{Dir: wire.RootIno, Name: "removed"}, false))
	r.emptyTrash()
	r.awaitEntries(1)
	s := r.survey()
	check(t, s.Purge(t.Context(), s.Entries))
	if left := r.survey().Entries; len(left) != 0 {
		t.Errorf("%v is left", left)
	}
}

func TestRepairInPlaceWaitsForAServerThatMayHaveNewerBytes(t *testing.T) {
	r := newRig(t)
	f := r.create("f")
	check(t, r.Layouts.Set(t.Context(), f.Ino(), engine.KeyHolder, layout.Layout{StripeCount: 1, Copies: 2, InlineSize: -1}, true))
	r.write(f, 0, units("a"))
	r.stop(1)
	r.setAside(0)
	r.write(f, 0, units("b"))
	r.lose(0)
	report := must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false))
	r.wantReport(report, nil, inUnits(0, 1))
	if down, ok := errors.AsType[*recovery.DownError](errors.Join(report.Trouble...)); !ok || down.Server != 2 {
		t.Errorf("the trouble is %v", report.Trouble)
	}
	r.wantReport(must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), true)), inUnits(0, 1), nil)
	r.wantContent(f, units("a"), false)
}

func TestARepairedFileStaysInItsPool(t *testing.T) {
	r := newRig(t)
	r.stop(1)
	r.pools[1] = "ssd"
	r.start(1)
	attr := must(r.Create(t.Context(), engine.Name{Dir: wire.RootIno, Name: "f"}, engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &layout.Layout{Pool: "ssd"}}))
	f := must(r.Open(t.Context(), attr.Ino, os.O_RDWR))
	r.write(f, 0, units("aa"))
	r.setAside(1)
	r.lose(1)
	r.wantReport(must(r.recoverer().RepairInPlace(t.Context(), f.Ino(), false)), inUnits(0, 2), nil)
	r.wantContent(f, units("aa"), false)
	if l := must(r.Layouts.Get(t.Context(), f.Ino())); l.Pool != "ssd" || len(r.objectFiles(0)) > 0 {
		t.Errorf("the file has the layout %v, and the other pool has %v", l, r.objectFiles(0))
	}
}
