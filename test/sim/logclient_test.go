package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/machine"
)

// A program is a process that uses the Go API.
type program struct {
	*api.Client
	*plug
	w    *world
	name string
	// life ends with the process.
	life context.Context
	end  context.CancelFunc
	// calls counts those that are under way.
	calls *sync.WaitGroup
	// lost is set from the moment of a fault that ends the session.
	lost bool
	// evictedAt is the run's serial number at its last eviction. Older inodes have lower keys.
	evictedAt int
}

// programTimeout outlasts every outage, so that only the loss of its session fails a program's call.
const programTimeout = time.Minute

// Volume completes machine.Machine.
func (*program) Volume(string) (machine.Volume, error) {
	return machine.Volume{}, errors.ErrUnsupported
}

func (w *world) startProgram(name, keyFile string, latency time.Duration) *program {
	p := &program{w: w, name: name, plug: w.net.plug(name, latency), calls: new(sync.WaitGroup)}
	p.life, p.end = context.WithCancel(w.ctx)
	w.require(name+" to connect", func() bool {
		var err error
		w.unlocked(func() {
			p.Client, err = api.Dial(machine.With(w.ctx, p), w.meta.addr, api.WithKeyFile(keyFile), api.WithTimeout(programTimeout), api.WithLogger(w.trace.log(name)))
		})
		return err == nil
	})
	return p
}

func (p *program) kill(powerCut bool) {
	p.pull(powerCut)
	p.end()
	if p.lost = true; p.Client != nil {
		p.w.running.Go(func() {
			p.calls.Wait() // two closes of one file wait for each other in a way that stops the fake clock
			_ = p.Close()  // it can save nothing
		})
	}
}

func (p *program) dead() bool { return p.life.Err() != nil }

// call runs do without the world's mutex, and puts it in the trace. If the program dies, it
// returns errDead at once. do may then still be running, so its results must not be read.
func (p *program) call(what string, do func(context.Context) error) (err error) {
	if p.dead() {
		return errDead
	}
	w, began, done := p.w, time.Now(), make(chan error, 1)
	p.calls.Go(func() { done <- do(p.life) })
	w.unlocked(func() {
		select {
		case err = <-done:
		case <-p.life.Done():
		}
	})
	if p.dead() {
		err = errDead
	}
	outcome := "done"
	if err != nil {
		outcome = err.Error()
	}
	w.counts["calls"]++
	w.trace.log(p.name).Sugar().Infof("%s: %s after %v", what, outcome, time.Since(began))
	return err
}

// must is for a call that nothing excuses.
func (p *program) must(what string, do func(context.Context) error) bool {
	err := p.call(what, do)
	if err != nil && !p.lost {
		p.w.violation(nil, "%s on %s fails: %v", what, p.name, err)
	}
	return err == nil
}

// survey reads all that a writer owns. It returns nil if it can't.
func (p *program) survey(of *writer) map[string]sight {
	found := map[string]sight{}
	if !p.must("read the tree of "+of.name, func(ctx context.Context) (err error) {
		for _, top := range of.tops() {
			err = errors.Join(err, p.walk(ctx, of, top, found))
		}
		return err
	}) {
		return nil
	}
	return found
}

func (p *program) walk(ctx context.Context, of *writer, name string, found map[string]sight) error {
	info, err := p.Lstat(ctx, name)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	s := sight{mode: info.Mode(), ino: stat.Ino, links: uint64(stat.Nlink)} //nolint:unconvert // its type differs among machines
	var below []string
	switch {
	case info.IsDir():
		below, err = p.list(ctx, of, name)
	case info.Mode().IsRegular():
		var data []byte
		if data, s.err = p.ReadFile(ctx, name); s.err == nil && int64(len(data)) != info.Size() {
			s.err = fmt.Errorf("it has the size %d, and %d bytes", info.Size(), len(data))
		}
		s.data = string(data)
	default:
		s.data, s.err = p.Readlink(ctx, name)
	}
	found[name] = s
	for _, child := range below {
		err = errors.Join(err, p.walk(ctx, of, child, found))
	}
	return err
}

// list returns the paths in a folder, but for the names in a top folder that are not the writer's.
func (p *program) list(ctx context.Context, of *writer, dir string) (paths []string, err error) {
	entries, err := p.ReadDir(ctx, dir)
	for _, e := range entries {
		if !isTop(dir) || strings.HasPrefix(e.Name(), of.name) {
			paths = append(paths, path.Join(dir, e.Name()))
		}
	}
	return paths, err
}

// nothing is what a look gives for a name that is missing, or of the wrong type.
const nothing = "nothing"

// A look is one call by which a client sees a part of a writer's tree.
type look struct {
	name string
	see  func(ctx context.Context, p *program, of *writer, name string) (string, error)
	want func(t *tree, name string, n inode) string
}

var looks = []look{
	{"stat", func(ctx context.Context, p *program, _ *writer, name string) (string, error) {
		info, err := p.Lstat(ctx, name)
		if err != nil {
			return "", err
		}
		return attributes(info.Mode(), int(info.Size()), int(info.Sys().(*syscall.Stat_t).Nlink)), nil
	}, func(t *tree, name string, n inode) string {
		return attributes(n.mode, len(n.content()), t.links(t.names[name]))
	}},
	{"list", func(ctx context.Context, p *program, of *writer, name string) (string, error) {
		paths, err := p.list(ctx, of, name)
		return fmt.Sprint(paths), err
	}, func(t *tree, name string, n inode) string {
		if !n.mode.IsDir() {
			return nothing
		}
		return fmt.Sprint(t.children(name))
	}},
	{"read", func(ctx context.Context, p *program, _ *writer, name string) (string, error) {
		data, err := p.ReadFile(ctx, name)
		return digest(string(data)), err
	}, func(_ *tree, _ string, n inode) string {
		if !n.mode.IsRegular() {
			return nothing
		}
		return digest(n.content())
	}},
}

func attributes(mode fs.FileMode, size, links int) string {
	if mode.IsDir() {
		return mode.String()
	}
	return fmt.Sprintf("%v with %d bytes and %d links", mode, size, links)
}

// lookAt has p look at a name that the writer has, or has had of late.
func (p *program) lookAt(r *rand.Rand, of *writer) {
	h, l, from := of.history, pick(r, looks...), of.last()
	name := pick(r, h.states[max(0, from-r.IntN(4))].paths()...)
	if isTop(name) {
		l = looks[1] // its mode is not the writer's business
	}
	var seen string
	err := p.call(l.name+" "+name, func(ctx context.Context) (err error) {
		seen, err = l.see(ctx, p, of, name)
		return err
	})
	switch {
	case p.lost || of.lost:
		return
	case isAny(err, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR):
		seen = nothing
	case err != nil:
		seen = err.Error()
	}
	want := func(t *tree) string {
		if n, ok := t.at(name); ok {
			return l.want(t, name, n)
		}
		return nothing
	}
	judge := h.judgeLook
	if p == of.program {
		judge = newHistory(h.now().clone()).judgeLook // what a writer sees itself need not be durable
		from = 0
	}
	if judged, err := judge(from, l.name+" "+name+" on "+p.name, seen, want); err != nil {
		p.w.violation(nil, "%v", err)
	} else if judged {
		p.w.counts["looks that were judged"]++
	}
}

func isAny(err error, errnos ...syscall.Errno) bool {
	for _, errno := range errnos {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}
