package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
)

func TestSnapshots(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 6*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 4))
		s := newSnapRun(w, r)
		defer s.finish()
		for round := 0; round < 3 && w.ctx.Err() == nil; round++ {
			w.logf("round %d", round)
			s.round(fork(r))
		}
		if w.ctx.Err() == nil && r.IntN(3) == 0 {
			s.restoreOlderBackup(fork(r))
		}
		s.checkNothingIsLeft(fork(r))
	})
}

// A snapRun is one seed of TestSnapshots. The world's mutex guards it.
type snapRun struct {
	w *world
	// programs has two that make changes in turn, one that reads snapshots meanwhile, and one that writes the log.
	programs []*program
	copies   int
	live     snapTree
	snaps    []*snap
	open     []snapFile
	serial   int
	// losesWrites is set if the faults may take writes that are not synced. syncsAll leaves none such for long.
	losesWrites, syncsAll bool
	keepsSnapshots        bool
	fillsDisks, restored  bool
}

func newSnapRun(w *world, r *rand.Rand) *snapRun {
	s := &snapRun{w: w, live: snapTree{}, copies: pick(r, 1, 2, 2), losesWrites: r.IntN(3) > 0}
	s.fillsDisks = s.losesWrites && r.IntN(3) == 0
	w.copies = copies{w: w, current: map[uint32]map[uint32]time.Time{}}
	w.meta = w.newNode("meta", fork(r))
	w.meta.healAfter, w.meta.groupsPerHome = pick(r, 8*time.Second, 10*time.Minute), 1
	w.admin = rpc.NewPool(rpc.Endpoint{Addr: w.meta.addr, Dial: w.net.plug("admin", 0).Dial, Key: w.key, TLS: true, Timeout: 20 * time.Second})
	for i := range 4 {
		n := w.newNode(fmt.Sprint("io", i+1), fork(r))
		w.servers = append(w.servers, n)
		w.require(n.name+" to start", n.serving)
	}
	w.clients = []*client{w.newClient("puncher")}
	s.startPrograms(r)
	p := s.programs[0]
	for _, top := range s.tops() {
		l := s.drawLayout(r)
		if strings.HasSuffix(top, "fsync") {
			l.Durable = layout.DurableAtFsync
		}
		s.run(p, "make "+top, func(ctx context.Context) error {
			return errors.Join(p.Mkdir(ctx, top, 0o700), p.SetLayout(ctx, top, l))
		})
		s.live[top] = s.newNode(fs.ModeDir | 0o700)
	}
	if log := snapTop + "/in/" + snapLog; !s.losesWrites {
		s.live[log] = s.newNode(0o600)
		s.rewrite(p, log)
		s.live[log].growing = true
	}
	return s
}

func (s *snapRun) startPrograms(r *rand.Rand) {
	latency := between(r, 100*time.Microsecond, 2*time.Millisecond)
	for _, name := range []string{"a", "b", "reader", "logger"} {
		s.programs = append(s.programs, s.w.startProgram(name, s.w.keyFile(), latency))
	}
}

func (s *snapRun) finish() {
	for _, p := range s.programs {
		p.kill(false)
	}
	s.programs = nil
}

// cuts counts the times that an I/O server's disk has forgotten what was not synced.
func (s *snapRun) cuts() (count int) {
	for _, n := range s.w.servers {
		count += n.mounts
	}
	return count
}

func (s *snapRun) pathOf(n *snapNode) string {
	return s.live.paths(func(_ string, other *snapNode) bool { return other == n })[0]
}

func (s *snapRun) topOf(each *snap) string {
	return s.pathOf(each.folder) + "/" + wire.SnapshotsEntry + "/" + each.name
}

// snapCommand repeats a command on a folder until it gives no error, or one of those.
func snapCommand[M any, P interface {
	*M
	proto.Message
}](s *snapRun, folder string, action *wire.SnapshotCommand, final ...syscall.Errno) (output []P, err error) {
	w := s.w
	w.require("a command of snapshots to get through", func() bool {
		output = nil
		w.unlocked(func() {
			c := &wire.Command{Path: []byte(folder[1:]), Kind: &wire.Command_Snapshot{Snapshot: action}}
			err = admin.RunCommand(w.ctx, w.admin, wire.RootIno, c, func(out io.Reader) error {
				return admin.EachMessage[M](out, func(m P) error {
					output = append(output, m)
					return nil
				})
			})
		})
		w.logf("snapshot {%v} of %s: %v", action, folder, err)
		return err == nil || isAny(err, final...)
	})
	return output, err
}

// take leaves open the files that are.
func (s *snapRun) take(r *rand.Rand) {
	folder := pick(r, pick(r, s.tops(), s.live.paths(func(_ string, n *snapNode) bool { return n.mode.IsDir() }))...)
	// A command's path is looked up in what the server has.
	if p := s.programs[2]; !slices.Contains(s.tops(), folder) {
		s.run(p, "stat", func(ctx context.Context) error { return second(p.Stat(ctx, folder)) })
	}
	s.serial++
	next := &snap{folder: s.live[folder], name: fmt.Sprint("n", s.serial), tree: s.live.frozen(folder)}
	infos, err := snapCommand[wire.SnapshotInfo](s, folder, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: []byte(next.name)}}, syscall.EEXIST)
	durable := err == nil && infos[0].Unsynced == "" && !slices.ContainsFunc(s.w.servers, func(n *node) bool { return !n.serving() })
	for _, f := range s.open {
		for _, n := range next.tree {
			if n.id == f.node.id {
				// A full disk may refuse the write only now.
				n.doubtful = s.losesWrites && (!durable || f.cuts != s.cuts() || s.fillsDisks)
				s.w.counts["open files in snapshots"]++
			}
		}
	}
	s.snaps = append(s.snaps, next)
	s.w.counts["snapshots"]++
}

func second[T any](_ T, err error) error { return err }

func (s *snapRun) drop(r *rand.Rand) {
	if len(s.snaps) == 0 {
		return
	}
	at := r.IntN(len(s.snaps))
	gone := s.snaps[at]
	s.snaps = slices.Delete(s.snaps, at, at+1)
	_, _ = snapCommand[wire.Empty](s, s.pathOf(gone.folder), &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: []byte(gone.name)}}, syscall.ENOENT)
	s.w.counts["snapshots deleted"]++
}

// readAtRandom reads files of snapshots while the live ones change. It may meet a deletion or a move, but no other error.
func (s *snapRun) readAtRandom(r *rand.Rand, working *bool) {
	p := s.programs[2]
	for s.w.sleep(between(r, 0, pick(r, 10*time.Millisecond, time.Second))) && *working {
		if len(s.snaps) == 0 {
			continue
		}
		each := pick(r, s.snaps...)
		top, name := s.topOf(each), pick(r, each.tree.paths(func(string, *snapNode) bool { return true })...)
		want := *each.tree[name]
		err := p.call("read "+top+name, func(ctx context.Context) error { return p.compare(ctx, top+name, &want) })
		switch {
		case err == nil:
			*each.tree[name] = want
			s.w.counts["reads of snapshots amid changes"]++
		case !slices.Contains(s.snaps, each) && isAny(err, syscall.ENOENT, syscall.ESTALE):
		case !slices.Contains(s.tops(), strings.Split(top, "/.")[0]) && isAny(err, syscall.ENOENT, syscall.ENOTDIR):
		default:
			s.w.violation(nil, "amid changes: %v", err)
		}
	}
}

// faults returns those of which the copies that a file has must survive one after another.
func (s *snapRun) faults() []func(*world, *rand.Rand) bool {
	faults := []func(*world, *rand.Rand) bool{killServer, stopServer, restartMeta, s.breakConnections, rebalance, s.drainOne, s.check}
	if s.losesWrites {
		faults = append(faults, s.cutPowerMidSave, s.cutPowerMidSave, s.cutPowerMidSave, s.cutPowerMidSave, cutPower, cutAllPower)
	}
	if s.fillsDisks {
		faults = append(faults, fillIODisk, fillIODisk)
	}
	if s.copies > 1 {
		faults = append(faults, s.loseDisk)
	}
	return faults
}

func (s *snapRun) round(r *rand.Rand) {
	w := s.w
	var others sync.WaitGroup
	working := true
	faultRand, readRand, logRand := fork(r), fork(r), fork(r)
	w.spawn(&others, func() {
		for r := faultRand; w.sleep(between(r, 0, 500*time.Millisecond)) && working; {
			if pick(r, s.faults()...)(w, r) {
				w.counts["faults amid snapshots"]++
			}
		}
	})
	w.spawn(&others, func() { s.readAtRandom(readRand, &working) })
	if !s.losesWrites {
		w.spawn(&others, func() { s.appendToLog(logRand, s.programs[3], &working) })
	}
	for i := 0; i < 60 && w.sleep(between(r, 0, pick(r, 0, 0, 300*time.Millisecond))); i++ {
		s.step(r)
	}
	working = false
	w.unlocked(others.Wait)
	s.closeFiles(nil)
	s.awaitCalm()
	s.checkAll(r)
	p := pick(r, s.programs...)
	s.run(p, "compare the live tree", func(ctx context.Context) error { return p.compareTree(ctx, snapTop, s.live.frozen(snapTop)) })
}

func (s *snapRun) awaitCalm() { (&logRun{w: s.w}).awaitCalm(len(s.programs) + len(s.w.clients)) }

func (s *snapRun) checkAll(r *rand.Rand) {
	for i, each := range s.snaps {
		p, top := pick(r, s.programs...), s.topOf(each)
		s.run(p, "compare "+top, func(ctx context.Context) error { return p.compareTree(ctx, top, each.tree) })
		s.w.counts["snapshots that were compared"]++
		for _, older := range s.snaps[:i] {
			if older.folder != each.folder || r.IntN(3) > 0 {
				continue
			}
			names := &wire.SnapshotDiff{From: []byte(older.name), To: []byte(each.name)}
			changes, _ := snapCommand[wire.SnapshotChange](s, s.pathOf(each.folder), &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Diff{Diff: names}})
			if err := checkDiff(changes, older.tree, each.tree); err != nil && !s.losesWrites && !s.restored {
				s.w.violation(nil, "the diff of %s and %s is wrong: %v", older.name, top, err)
			}
		}
	}
}

// restoreOlderBackup goes back to metadata that knows nothing of the layers that are made after it.
func (s *snapRun) restoreOlderBackup(r *rand.Rand) {
	w := s.w
	// A snapshot that is deleted after the backup would come back without its blocks.
	w.require("deleted snapshots to be freed", func() bool { return w.status().GetSnapshots().GetDeleting() == 0 })
	w.sleep(10 * time.Second) // for the doubts about hard links to be settled
	path, err := w.backup()
	if err != nil {
		w.violation(nil, "no backup: %v", err)
		return
	}
	live, snaps := snapTree{}, slices.Clone(s.snaps)
	for name, n := range s.live {
		live[name] = n
	}
	s.keepsSnapshots, s.syncsAll = true, true
	for i := 0; i < 30 && w.ctx.Err() == nil; i++ {
		s.step(r)
	}
	s.finish()
	w.restore(path, time.Now())
	s.startPrograms(r)
	s.live, s.snaps, s.restored = live, snaps, true
	s.awaitCalm()
	s.checkAll(r)
	// The live files are whatever the lost history has made of them. Those that are left must still save their blocks.
	p := s.programs[0]
	for _, name := range s.live.paths(func(_ string, n *snapNode) bool { return !n.mode.IsDir() }) {
		_ = p.call("overwrite "+name, func(ctx context.Context) error {
			f, err := p.OpenFile(ctx, name, syscall.O_WRONLY, 0)
			if err != nil {
				return err
			}
			return errors.Join(second(f.WriteAt(logBytes(snapMaxSize/2), 0)), f.Close())
		})
	}
	s.checkAll(r)
	w.counts["restores of an older backup"]++
}

// checkNothingIsLeft deletes the snapshots in any order, with a look at the others after some, and then all files.
func (s *snapRun) checkNothingIsLeft(r *rand.Rand) {
	w, p := s.w, s.programs[0]
	for len(s.snaps) > 0 && w.ctx.Err() == nil {
		if s.drop(r); r.IntN(4) == 0 {
			w.require("deleted snapshots to be freed", func() bool { return w.status().GetSnapshots().GetDeleting() == 0 })
			s.checkAll(r)
		}
	}
	s.run(p, "remove all", func(ctx context.Context) error { return errors.Join(p.RemoveAll(ctx, snapTop), p.syncing("/").do(ctx)) })
	_, _ = w.insist("/", &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}})
	var totals *wire.FsckTotals
	var problems, left []string
	if !w.within(patience, func() (clean bool) {
		var err error
		problems = nil
		// A restore leaves the objects of the history that it has lost to the admin.
		req := &wire.FsckRequest{Repair: s.restored, DeleteNewer: s.restored}
		w.unlocked(func() {
			totals, err = admin.Fsck(w.ctx, w.admin, req, func(p *wire.Problem) error {
				problems = append(problems, p.String())
				return nil
			})
		})
		left = s.savedRecords()
		return err == nil && len(problems)+len(left) == 0 && (totals.Objects == 0 && totals.Inodes == 1 || s.restored && s.onlyLostAndFound())
	}) {
		w.violation(nil, "only the root should be left, but fsck counts {%v} and finds %v, and these records are saved: %q\n%v", totals, problems, left, s.storedFiles())
	}
}

// storedFiles lists what the I/O servers have of objects.
func (s *snapRun) storedFiles() (names []string) {
	for _, n := range s.w.servers {
		groups, _ := n.disk.List("objects")
		for _, group := range groups {
			files, _ := n.disk.List("objects/" + group)
			for _, file := range files {
				names = append(names, n.name+":"+group+"/"+file)
			}
		}
	}
	return names
}

// onlyLostAndFound reports whether fsck has given names to files that had none in the backup.
func (s *snapRun) onlyLostAndFound() bool {
	p := s.programs[0]
	return p.call("stat lost+found", func(ctx context.Context) error { return second(p.Stat(ctx, "/lost+found")) }) == nil
}

// savedRecords returns the keys that only snapshots need.
func (s *snapRun) savedRecords() (keys []string) {
	path, err := s.w.backup()
	var files *backup.Files
	if err == nil {
		files, err = backup.Open(s.w.ctx, path, false)
	}
	if err == nil {
		defer files.Close()
		err = files.Scan(tables.First, tables.End, func(key string, _ []byte) error {
			switch tables.Of(key) {
			case tables.Snapshots, tables.SnapshotFolders, tables.Histories, tables.SavedContent, tables.SavedNames, tables.SavedListings, tables.Deadlists:
				keys = append(keys, key)
			}
			return nil
		})
	}
	if err != nil {
		return []string{err.Error()}
	}
	return keys
}
