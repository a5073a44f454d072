package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const (
	snapTop     = "/s"
	snapLog     = "log"
	snapMaxSize = 80 << 10
)

// Few names make it likely that one is used again.
var snapNames = []string{"a", "b", "c", "d"}

// step makes one change, with a program of its choice.
func (s *snapRun) step(r *rand.Rand) {
	p, choice := pick(r, s.programs[:2]...), r.IntN(100)
	files := s.live.paths(func(name string, n *snapNode) bool { return !n.mode.IsDir() && !n.growing })
	to := pick(r, s.live.paths(func(name string, n *snapNode) bool { return n.mode.IsDir() && len(name) < 12 })...) + "/" + pick(r, snapNames...)
	switch {
	case choice < 10:
		s.take(r)
	case choice < 15 && !s.keepsSnapshots:
		s.drop(r)
	case s.live[to] == nil && (choice < 25 || len(files) < 3):
		s.make(r, p, to)
	case len(files) == 0:
	case choice < 70:
		s.changeData(r, p, pick(r, files...))
	case choice < 76:
		s.changeAttrs(r, p, pick(r, s.live.paths(func(_ string, n *snapNode) bool { return !n.growing })...))
	case choice < 81 && s.live[to] == nil:
		from := pick(r, files...)
		s.run(p, "link "+from+" "+to, func(ctx context.Context) error { return p.Link(ctx, from, to) })
		s.live[to] = s.live[from]
		s.live[to].changes++
	case choice < 90:
		s.rename(p, pick(r, s.movable()...), to)
	case choice < 93:
		s.migrate(r, p, pick(r, files...))
	default:
		s.remove(r, p, pick(r, s.movable()...))
	}
}

func (s *snapRun) movable() []string {
	return s.live.paths(func(name string, n *snapNode) bool { return !n.growing && !slices.Contains(s.tops(), name) })
}

func (s *snapRun) tops() []string { return []string{snapTop, snapTop + "/in", snapTop + "/fsync"} }

// run is for a call that happens exactly once, whatever befalls the servers.
func (s *snapRun) run(p *program, what string, do func(context.Context) error) { p.must(what, do) }

// insist repeats a call that does no harm if it happens twice.
func (s *snapRun) insist(p *program, what string, do func(context.Context) error) {
	s.w.require(what, func() bool { return p.call(what, do) == nil })
}

func (s *snapRun) newNode(mode fs.FileMode) *snapNode {
	s.serial++
	return &snapNode{id: s.serial, mode: mode}
}

func (s *snapRun) make(r *rand.Rand, p *program, name string) {
	if r.IntN(3) == 0 {
		s.run(p, "mkdir "+name, func(ctx context.Context) error { return p.Mkdir(ctx, name, 0o700) })
		s.live[name] = s.newNode(fs.ModeDir | 0o700)
		return
	}
	n := s.newNode(0o600)
	s.live[name], n.data = n, gen.Bytes(r.Uint64(), pick(r, 0, 100, 9000, snapMaxSize/2, snapMaxSize))
	s.rewrite(p, name)
}

// rewrite gives a file all that the model has of it, in place, until no power cut gets in between.
func (s *snapRun) rewrite(p *program, name string) {
	n := s.live[name]
	for cuts := -1; cuts != s.cuts() && s.w.ctx.Err() == nil; {
		cuts = s.cuts()
		s.insist(p, "rewrite "+name, func(ctx context.Context) error {
			f, err := p.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE, 0o600)
			if err != nil {
				return err
			}
			_, err = f.WriteAt(n.data, 0)
			return errors.Join(err, f.Truncate(int64(len(n.data))), f.Sync(), f.Close())
		})
	}
	n.doubtful, n.changes = false, n.changes+1
}

// An snapFile has a write that is neither flushed nor synced.
type snapFile struct {
	*api.File
	by   *program
	node *snapNode
	cuts int
}

func resized(data []byte, size int) []byte {
	return append(slices.Clone(data[:min(size, len(data))]), make([]byte, max(size-len(data), 0))...)
}

func (s *snapRun) changeData(r *rand.Rand, p *program, name string) {
	n := s.live[name]
	s.closeFiles(n)
	off, length, cuts := r.IntN(min(pick(r, len(n.data)+1, len(n.data)+1, snapMaxSize), snapMaxSize)), 1+r.IntN(pick(r, 100, 5000, 30000)), s.cuts()
	if r.IntN(3) == 0 {
		off, length = off/blockSize*blockSize, (length/blockSize+1)*blockSize
	}
	n.changes++
	var f *api.File
	open := func(ctx context.Context) (err error) {
		f, err = p.OpenFile(ctx, name, os.O_WRONLY, 0)
		return err
	}
	var err error
	switch choice := r.IntN(10); {
	case choice < 6:
		data := pick(r, gen.Bytes(r.Uint64(), length), gen.Bytes(r.Uint64(), length), make([]byte, length))
		n.data = resized(n.data, max(len(n.data), off+length))
		copy(n.data[off:], data)
		err = p.call(fmt.Sprint("write ", name, " at ", off, " of ", length), func(ctx context.Context) (err error) {
			if err = open(ctx); err == nil {
				_, err = f.WriteAt(data, int64(off))
			}
			return err
		})
	case choice < 8:
		off = pick(r, 0, off, off)
		n.data = resized(n.data, off)
		err = p.call(fmt.Sprint("truncate ", name, " to ", off), func(ctx context.Context) (err error) {
			if err = open(ctx); err == nil {
				err = f.Truncate(int64(off))
			}
			return err
		})
	default:
		n.data = slices.Clone(n.data)
		clear(n.data[min(off, len(n.data)):min(off+length, len(n.data))])
		err = s.punch(p, name, engine.Space{Offset: int64(off), Length: int64(length), Punch: true})
	}
	if f != nil {
		s.open = append(s.open, snapFile{f, p, n, cuts})
	}
	if n.doubtful = err != nil || f == nil && cuts != s.cuts(); n.doubtful || s.syncsAll || r.IntN(2) == 0 {
		s.closeFiles(n)
	}
}

// punch goes through the engine, since the Go API has no such call.
func (s *snapRun) punch(p *program, name string, space engine.Space) error {
	c := s.w.clients[0]
	if !s.w.require("the client that punches", c.connected) {
		return errDead
	}
	m := c.mount
	return p.call(fmt.Sprint("punch ", name, space), func(ctx context.Context) error {
		info, err := p.Stat(ctx, name)
		if err != nil {
			return err
		}
		f, err := m.Open(ctx, info.Sys().(*syscall.Stat_t).Ino, syscall.O_WRONLY)
		if err != nil {
			return err
		}
		return errors.Join(f.Allocate(ctx, space, 0), f.Sync(ctx), f.Close(ctx))
	})
}

// closeFiles closes a file, or all for nil, and rewrites those that may have lost a write.
func (s *snapRun) closeFiles(only *snapNode) {
	open := slices.Clone(s.open)
	s.open = slices.DeleteFunc(s.open, func(f snapFile) bool { return only == nil || f.node == only })
	for _, f := range open {
		if only == nil || f.node == only {
			err := f.by.call("close "+f.Name(), func(context.Context) error { return errors.Join(f.Sync(), f.Close()) })
			f.node.doubtful = f.node.doubtful || err != nil || f.cuts != s.cuts()
		}
	}
	for _, name := range s.live.paths(func(_ string, n *snapNode) bool { return n.doubtful && (only == nil || n == only) }) {
		if s.live[name].doubtful {
			s.rewrite(s.programs[0], name)
		}
	}
}

func (s *snapRun) changeAttrs(r *rand.Rand, p *program, name string) {
	n := s.live[name]
	if n.changes++; r.IntN(2) == 0 {
		n.mode = n.mode.Type() | pick[fs.FileMode](r, 0o700, 0o750, 0o755)
		s.closeFiles(n) // whose failure would be that of a deferred chmod too
		s.run(p, "chmod "+name, func(ctx context.Context) error { return p.Chmod(ctx, name, n.mode.Perm()) })
		return
	}
	n.xattr = fmt.Sprint(r.Uint32())
	s.run(p, "setxattr "+name, func(ctx context.Context) error { return p.SetXattr(ctx, name, snapXattr, []byte(n.xattr)) })
}

func (s *snapRun) rename(p *program, from, to string) {
	n, replaced := s.live[from], s.live[to]
	if within(to, from) || n == replaced || replaced != nil && (n.mode.IsDir() || replaced.mode.IsDir()) {
		return
	}
	s.closeFiles(n)
	err := p.call("rename "+from+" "+to, func(ctx context.Context) error { return p.Rename(ctx, from, to) })
	// A client that has lost writes to a file does not let it replace another.
	if s.cuts() > 0 && errors.Is(err, syscall.EIO) {
		return
	} else if err != nil {
		s.w.violation(nil, "%v", err)
	}
	if n.changes++; replaced != nil {
		replaced.changes++
	}
	s.live.move(from, to)
}

func (s *snapRun) migrate(r *rand.Rand, p *program, name string) {
	l, cuts := s.drawLayout(r), s.cuts()
	s.closeFiles(s.live[name])
	err := p.call("migrate "+name+" to "+l.String(), func(ctx context.Context) error {
		_, err := p.Migrate(ctx, name, l)
		return err
	})
	s.live[name].doubtful = err != nil || cuts != s.cuts()
	s.closeFiles(s.live[name])
}

func (s *snapRun) drawLayout(r *rand.Rand) layout.Layout {
	return layout.Layout{
		StripeSize: pick[int64](r, 4<<10, 16<<10, 1<<20), StripeCount: pick(r, 1, 2, 3), Copies: s.copies, InlineSize: pick[int64](r, layout.NoInline, 16<<10),
	}
}

// remove sometimes takes a snapshot while a file is in the trash, and then restores it.
func (s *snapRun) remove(r *rand.Rand, p *program, name string) {
	n := s.live[name]
	inside := s.live.paths(func(other string, _ *snapNode) bool { return within(other, name) })
	if slices.ContainsFunc(s.snaps, func(each *snap) bool { return within(s.pathOf(each.folder), name) }) {
		if len(inside) == 1 {
			if err := p.call("rmdir "+name, func(ctx context.Context) error { return p.Remove(ctx, name) }); !errors.Is(err, syscall.ENOTEMPTY) {
				s.w.violation(nil, "the removal of %s, which has snapshots, gives %v", name, err)
			}
		}
		return
	}
	// A full disk has the trash give way.
	restores := !n.mode.IsDir() && r.IntN(2) == 0 && !s.fillsDisks
	if restores {
		s.closeFiles(n)
	}
	s.run(p, "remove "+name, func(ctx context.Context) error { return p.RemoveAll(ctx, name) })
	for _, each := range inside {
		s.live[each].changes++
		delete(s.live, each)
	}
	if !restores {
		return
	}
	s.take(r)
	s.insist(p, "fsync", p.syncing(path.Dir(name)).do)
	entries, _ := s.w.insist(name, &wire.TrashCommand{Action: &wire.TrashCommand_List{List: &wire.TrashList{}}})
	var newest int64
	for _, e := range entries {
		newest = max(newest, e.Removed)
	}
	_, _ = s.w.insist(name, restoring(&wire.TrashRestore{Removed: newest}), syscall.EEXIST, syscall.ENOENT)
	s.live[name] = n
	n.changes++
	s.w.counts["restores from the trash"]++
}

// appendToLog writes on while snapshots are taken. Each must hold all that had returned before it was asked for.
func (s *snapRun) appendToLog(r *rand.Rand, p *program, working *bool) {
	name := snapTop + "/in/" + snapLog
	n := s.live[name]
	var f *api.File
	s.run(p, "open the log", func(ctx context.Context) (err error) {
		f, err = p.OpenFile(ctx, name, os.O_WRONLY, 0)
		return err
	})
	for s.w.sleep(between(r, 0, pick(r, 2*time.Millisecond, 300*time.Millisecond))) && *working && len(n.data) < 4*snapMaxSize {
		data := logBytes(len(n.data) + 1 + r.IntN(500))
		s.run(p, "append", func(context.Context) error {
			_, err := f.WriteAt(data[len(n.data):], int64(len(n.data)))
			return err
		})
		n.data = data
	}
	s.run(p, "close the log", func(context.Context) error { return errors.Join(f.Sync(), f.Close()) })
}
