package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// Programs open, write and move old files while those are being purged, and while the metadata
// server is killed or loses power.
func TestPurge(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 2*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 2))
		p := &purge{logRun: newLogRun(w, r), spared: map[string]bool{}, reported: map[string]bool{}}
		defer p.finish()
		p.run(r)
	})
}

// A purge is one seed of TestPurge. The world's mutex guards it.
type purge struct {
	*logRun
	// spared has the files that a program was seen to rescue, and reported those that the purge says it has removed.
	spared, reported map[string]bool
	open             []*api.File
}

var longAgo = time.Unix(1e8, 0)

func (p *purge) run(r *rand.Rand) {
	wr := p.writers[1]
	top, safe := wr.tops()[r.IntN(2)], wr.tops()[0]+"/safe"
	var all []string
	wr.must("make old files", func(ctx context.Context) (err error) {
		for i := range 60 {
			name := fmt.Sprintf("%s/old/%d/f%d", top, i%4, i)
			all, err = append(all, name), errors.Join(err, wr.MkdirAll(ctx, path.Dir(name), fs.ModePerm),
				wr.WriteFile(ctx, name, []byte("old"), 0o666), wr.Chtimes(ctx, name, longAgo, longAgo))
		}
		return errors.Join(err, wr.Mkdir(ctx, safe, fs.ModePerm), wr.syncing(top).do(ctx))
	})
	var dir fs.FileInfo
	if !wr.must("find their folder", func(ctx context.Context) (err error) {
		dir, err = wr.Stat(ctx, top+"/old")
		return err
	}) {
		return
	}

	var busy sync.WaitGroup
	for _, name := range all[:40] {
		program, r := pick(r, wr.program, p.onlooker), fork(r)
		p.w.spawn(&busy, func() {
			p.w.sleep(between(r, 0, 40*p.latency))
			p.rescue(r, program, name, safe)
		})
	}
	fault := fork(r)
	p.w.spawn(&busy, func() {
		p.w.sleep(between(fault, 0, 60*p.latency))
		p.restartMeta(fault)
	})
	p.w.sleep(between(r, 0, 30*p.latency))
	p.w.require("a purge to get through", func() bool { return p.purgeOld(dir.Sys().(*syscall.Stat_t).Ino, top+"/old") == nil })
	p.w.unlocked(busy.Wait)
	p.check(all)
}

// rescue opens, writes or moves a file. If the file has its name after that, it must keep it.
func (p *purge) rescue(r *rand.Rand, by *program, name, safe string) {
	var kept *api.File
	how := pick(r, "open", "write", "move")
	err := by.call(how+" "+name, func(ctx context.Context) error {
		if how == "move" {
			return by.Rename(ctx, name, safe+"/"+path.Base(name))
		}
		f, err := by.OpenFile(ctx, name, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		if _, err = by.Stat(ctx, name); how == "open" {
			kept = f
			return err
		}
		_, unwritten := f.Write([]byte("new"))
		return errors.Join(err, unwritten, f.Close())
	})
	if kept != nil {
		p.open = append(p.open, kept)
	}
	if how == "move" {
		name = safe + "/" + path.Base(name)
	}
	if err == nil {
		p.spared[name] = true
		p.w.counts["files rescued from a purge"]++
	} else if !errors.Is(err, fs.ErrNotExist) {
		p.w.violation(nil, "to %s %s fails: %v", how, name, err)
	}
}

func (p *purge) purgeOld(ino uint64, dir string) (err error) {
	filter := &wire.Filter{Mtime: &wire.Bounds{Below: new(longAgo.UnixNano() + 1)}}
	var removed []string
	p.w.unlocked(func() {
		c := &wire.Command{Kind: &wire.Command_Find{Find: &wire.FindCommand{Filter: filter, Delete: true}}}
		err = admin.RunCommand(p.w.ctx, p.w.admin, ino, c, func(output io.Reader) error {
			return admin.EachMessage(output, func(report *wire.WalkReport) error {
				for _, f := range report.Found {
					removed = append(removed, path.Join(dir, string(report.Folder), string(f.Name)))
				}
				return nil
			})
		})
	})
	for _, name := range removed {
		if p.reported[name] {
			p.w.violation(nil, "%s came back after a purge had reported it", name)
		}
		p.reported[name] = true
		p.w.counts["files purged"]++
	}
	p.w.logf("a purge removed %d files: %v", len(removed), err)
	return err
}

func (p *purge) check(all []string) {
	exists := func(name string) bool {
		return p.onlooker.call("stat "+name, func(ctx context.Context) error {
			_, err := p.onlooker.Stat(ctx, name)
			return err
		}) == nil
	}
	for name := range p.spared {
		if !exists(name) {
			p.w.violation(nil, "%s was purged, though it was open, new or elsewhere", name)
		}
	}
	for i, name := range all {
		if (i >= 40 || p.reported[name]) && exists(name) {
			p.w.violation(nil, "%s has outlived its purge", name)
		}
	}
	p.w.unlocked(func() {
		for _, f := range p.open {
			_ = f.Close() // nothing was written
		}
	})
}
