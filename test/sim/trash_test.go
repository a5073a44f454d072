package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// Programs make, replace and remove files and trees, and restore and empty the trash, while servers are
// killed or lose power, and connections break.
func TestTrash(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 3*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 3))
		l := newLogRun(w, r)
		defer l.finish()
		var users []*trashUser
		for _, wr := range l.writers[:2] {
			users = append(users, &trashUser{writer: wr, live: map[string]version{}, removed: map[string][]version{}})
		}
		if r.IntN(2) == 0 { // under a quota an inode takes another way into the trash
			limit := &wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Ino: l.inos[pick(r, users[1].tops()...)]}, MaxFiles: new(int64(1 << 20))}
			w.require("a quota", func() bool { return command(w, wire.SetQuota, limit) == nil })
		}
		for range 2 {
			l.trashRound(fork(r), users)
		}
		l.checkTrashLeavesNothing(users)
	})
}

// removeAndRestore is a step of TestSimulation. A file that comes back must be all that the model says of it. One
// that a fault keeps from coming back leaves the model.
func (w *world) removeAndRestore(slot int, m *mount) {
	f := w.files[slot]
	w.closeAll(f)
	name, err := w.find(f, m)
	if err != nil {
		return
	}
	if err = w.call(f, m, "remove", func(ctx context.Context) error { return m.Remove(ctx, inRoot(name), false) }); err == nil {
		_, err = w.trash(name, restoring(&wire.TrashRestore{}))
	}
	if f.changedAt = time.Now(); err != nil {
		w.files[slot] = nil
		return
	}
	w.counts["files restored from the trash"]++
}

// A version is a file or a tree, by the paths below its name.
type version map[string]sight

// A trashUser is a writer with the model of its names, and of its part of the trash. The world's mutex guards it.
type trashUser struct {
	*writer
	live map[string]version
	// removed has the versions of each name, the oldest first.
	removed map[string][]version
	held    []*api.File
}

func (l *logRun) trashRound(r *rand.Rand, users []*trashUser) {
	var work, faults sync.WaitGroup
	working := true
	for _, u := range users {
		r := fork(r)
		l.w.spawn(&work, func() {
			for i := 0; i < 25 && l.w.ctx.Err() == nil; i++ {
				u.step(r)
			}
		})
	}
	fault := fork(r)
	l.w.spawn(&faults, func() {
		for n := 0; n < 3 && l.w.sleep(between(fault, 0, 200*l.latency)) && working; n++ {
			pick(fault, l.restartMeta, l.restartMeta, l.restartIO, l.breakConnections)(fault)
			l.w.counts["faults amid the trash"]++
		}
	})
	l.w.unlocked(work.Wait)
	working = false
	l.w.unlocked(faults.Wait)
	for _, u := range users {
		// Files that were removed while they were open are never closed.
		u.flush()
		u.kill(r.IntN(2) == 0)
		u.start()
	}
	l.awaitCalm(len(l.programs()))
	for _, u := range users {
		u.check(l.onlooker)
	}
}

func (u *trashUser) anyName(r *rand.Rand) string {
	return fmt.Sprintf("%s/%s%d", pick(r, u.tops()...), u.name, r.IntN(3))
}

func (u *trashUser) step(r *rand.Rand) {
	name := u.anyName(r)
	now, choice := u.live[name], r.IntN(10)
	switch {
	case len(u.removed[name]) > 0 && choice == 0:
		u.empty(name)
	case len(u.removed[name]) > 0 && choice < 6:
		u.restore(r.IntN(len(u.removed[name])), name, pick(r, name, name, u.anyName(r)))
	case now == nil:
		u.live[name] = u.make(r, name, r.IntN(2) == 0)
	case len(now) == 1 && choice%2 == 0:
		u.live[name] = u.make(r, name+".new", false)
		u.must("replace "+name, func(ctx context.Context) error { return u.Rename(ctx, name+".new", name) })
		u.removed[name] = append(u.removed[name], now)
	default:
		u.remove(name, len(now) == 1 && r.IntN(2) == 0)
	}
}

func (u *trashUser) make(r *rand.Rand, name string, tree bool) version {
	file := func(links uint64) sight {
		u.run.serial++
		return sight{mode: pick[fs.FileMode](r, 0o600, 0o644), links: links, data: strings.Repeat(fmt.Sprint(u.run.serial, ","), pick(r, 0, 10, 9000))}
	}
	v := version{"": file(1)}
	if folder, linked := (sight{mode: fs.ModeDir | 0o700}), file(2); tree {
		v = version{"": folder, "/d": folder, "/d/e": folder, "/d/f": file(1), "/g": linked, "/d/g": linked, "/h": file(1)}
	}
	u.must("make "+name, func(ctx context.Context) (err error) {
		for _, below := range slices.Sorted(maps.Keys(v)) {
			switch s := v[below]; {
			case s.mode.IsDir():
				err = errors.Join(err, u.Mkdir(ctx, name+below, s.mode.Perm()))
			case below == "/g":
				err = errors.Join(err, u.Link(ctx, name+"/d/g", name+below))
			default:
				err = errors.Join(err, u.store(ctx, name+below, s))
			}
		}
		return err
	})
	return v
}

// store writes again if a power cut has taken the bytes before their sync.
func (u *trashUser) store(ctx context.Context, name string, s sight) error {
	return persist(func() error {
		f, err := u.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, s.mode)
		if err != nil {
			return err
		}
		_, err = f.Write([]byte(s.data))
		return errors.Join(err, f.Sync(), f.Close())
	})
}

func (u *trashUser) remove(name string, whileOpen bool) {
	u.must("remove "+name, func(ctx context.Context) error {
		if whileOpen {
			f, err := u.OpenFile(ctx, name, os.O_RDWR, 0)
			if u.held = append(u.held, f); err != nil {
				return err
			}
		}
		return u.RemoveAll(ctx, name)
	})
	u.removed[name] = append(u.removed[name], u.live[name])
	delete(u.live, name)
}

func (u *trashUser) flush() {
	if err := persist(func() error { return u.call("fsync", u.syncing(u.ownAtSync()).do) }); err != nil {
		u.run.w.violation(nil, "fsync fails on %s: %v", u.name, err)
	}
}

// trash runs a command once. A fault may end it anywhere.
func (w *world) trash(name string, action *wire.TrashCommand) (entries []*wire.TrashEntry, err error) {
	c := &wire.Command{Path: []byte(strings.TrimPrefix(name, "/")), Kind: &wire.Command_Trash{Trash: action}}
	w.unlocked(func() {
		err = admin.RunCommand(w.ctx, w.admin, wire.RootIno, c, func(output io.Reader) error {
			return admin.EachMessage(output, func(report *wire.TrashReport) error {
				if entries = append(entries, report.Entries...); len(report.Failures) > 0 {
					return fmt.Errorf("it reports %v", report.Failures)
				}
				return nil
			})
		})
	})
	w.logf("trash {%v} at %s: %v", action, name, err)
	return entries, err
}

// insist repeats a command until it gives no error, or one of those.
func (w *world) insist(name string, action *wire.TrashCommand, final ...syscall.Errno) (entries []*wire.TrashEntry, err error) {
	w.require("a command of the trash to get through", func() bool {
		entries, err = w.trash(name, action)
		return err == nil || isAny(err, final...)
	})
	return entries, err
}

func restoring(options *wire.TrashRestore) *wire.TrashCommand {
	return &wire.TrashCommand{Action: &wire.TrashCommand_Restore{Restore: options}}
}

// listed returns the entries of a name, the oldest first, or nil if they are not those of the model.
func (u *trashUser) listed(name string) []*wire.TrashEntry {
	w := u.run.w
	entries, _ := w.insist(name, &wire.TrashCommand{Action: &wire.TrashCommand_List{List: &wire.TrashList{All: true}}})
	want, all := 0, len(entries)
	for _, v := range u.removed[name] {
		want += len(v)
	}
	entries = slices.DeleteFunc(entries, func(e *wire.TrashEntry) bool { return "/"+string(e.Path) != name })
	if all != want || len(entries) != len(u.removed[name]) {
		w.violation(nil, "the trash has %d versions of %s with %d names, and should have %d with %d", len(entries), name, all, len(u.removed[name]), want)
		return nil
	}
	slices.SortFunc(entries, func(a, b *wire.TrashEntry) int { return cmp.Compare(a.Removed, b.Removed) })
	return entries
}

func (u *trashUser) restore(index int, name, to string) {
	w := u.run.w
	u.flush()
	entries := u.listed(name)
	if entries == nil || u.live[to][""].mode.IsDir() && to != name { // it would go into that folder
		return
	}
	options := &wire.TrashRestore{Removed: entries[index].Removed}
	if to != name {
		options.To = []byte(to[1:])
	}
	// If a fault cuts an attempt short, the next finds the entry gone, and the tree has to be finished.
	_, err := w.insist(name, restoring(options), syscall.EEXIST, syscall.ENOENT)
	if taken := u.live[to] != nil; taken != errors.Is(err, syscall.EEXIST) {
		w.violation(nil, "the restore of %s to %s, which is taken (%v), gives: %v", name, to, taken, err)
	} else if taken {
		return
	}
	v := u.removed[name][index]
	if err != nil && len(v) > 1 {
		_, _ = w.insist(to, restoring(&wire.TrashRestore{Inside: true, Since: new(int64)}), syscall.ENOENT)
		w.counts["restores that were taken up again"]++
	}
	u.live[to], u.removed[name] = v, slices.Delete(u.removed[name], index, index+1)
	w.counts["restores"]++
	u.checkTree(u.program)
}

func (u *trashUser) empty(name string) {
	u.flush()
	_, _ = u.run.w.insist(name, &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}})
	delete(u.removed, name)
	u.listed(name)
}

func (u *trashUser) check(by *program) {
	u.checkTree(by)
	for name := range u.removed {
		u.listed(name)
	}
}

func (u *trashUser) checkTree(by *program) {
	found := by.survey(u.writer)
	maps.DeleteFunc(found, func(name string, _ sight) bool { return isTop(name) })
	for name, v := range u.live {
		for below, want := range v {
			got := found[path.Join(name, below)]
			if got.mode != want.mode || got.data != want.data || got.err != nil || !want.mode.IsDir() && got.links != want.links {
				u.run.w.violation(nil, "%s sees %s%s as %v with %d links and %s (%v), not as %v with %d and %s",
					by.name, name, below, got.mode, got.links, digest(got.data), got.err, want.mode, want.links, digest(want.data))
			}
			delete(found, path.Join(name, below))
		}
	}
	if len(found) > 0 {
		u.run.w.violation(nil, "%s sees names that should not exist: %v", by.name, slices.Sorted(maps.Keys(found)))
	}
}

// checkTrashLeavesNothing empties the trash, and lets all that is left be removed and expire. Then only the
// top folders may exist, and no object. fsck would report a record of the trash that is left over.
func (l *logRun) checkTrashLeavesNothing(users []*trashUser) {
	w := l.w
	removeLive := func(trees bool) {
		for _, u := range users {
			for name, v := range u.live {
				if len(v) > 1 == trees {
					u.remove(name, false)
				}
			}
			u.flush()
		}
	}
	removeLive(true) // a folder that has had trash before would stay for as long as that was to
	_, _ = w.insist("/", &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}})
	_, _ = w.insist("/", &wire.TrashCommand{Action: &wire.TrashCommand_Set{Set: &wire.TrashSet{Keep: new(uint32(2))}}})
	removeLive(false)
	folders := map[string]bool{"/": true}
	for top := range l.inos {
		for ; top != "/"; top = path.Dir(top) {
			folders[top] = true
		}
	}
	var totals *wire.FsckTotals
	var status *wire.StatusReply
	if !w.within(patience, func() bool {
		var err error
		if status = w.status(); status == nil || status.Trash.Entries+status.Trash.Inodes+status.Trash.Bytes > 0 {
			return false
		}
		w.unlocked(func() {
			totals, err = admin.Fsck(w.ctx, w.admin, &wire.FsckRequest{}, func(*wire.Problem) error { return nil })
		})
		return err == nil && totals.Objects == 0 && totals.Inodes == uint64(len(folders))
	}) {
		w.violation(nil, "only %d folders should be left, but the trash has {%v}, and fsck counts {%v}", len(folders), status.GetTrash(), totals)
	}
}
