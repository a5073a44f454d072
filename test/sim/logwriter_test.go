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
	"strings"
	"sync"
	"syscall"
	"time"

	api "github.com/pfs/pfs/client"
)

const (
	sharedAtSync  = "/shared-fsync"
	sharedAtClose = "/shared-close"
)

// A writer makes one call at a time, on names that begin with its own. Writers with the same host
// are threads of one program, and share all their top folders.
type writer struct {
	*program
	*history
	name, host string
	run        *logRun
	keyFile    string
	working    sync.WaitGroup
	// folders are the top folders in which it works in this round.
	folders []string
	// small keeps it from large files in this round, whose writes cut a log short.
	small bool
	open  []*openFile
	// straggler is the call that ended after the session was lost, with its result.
	straggler    *step
	stragglerErr error
	// closedTo is a top folder that its user may not write, or empty.
	closedTo string
	// called, if set, is told of each call that is about to be made.
	called func()
}

// An openFile gets one write, and is then closed.
type openFile struct {
	*api.File
	key            int
	content, extra string // what it has, and what is still to be written
	isNew          bool
}

// A step is one call, with its effect on the model.
type step struct {
	what string
	do   func(context.Context) error
	// apply returns an error if the call must fail. It is nil if the call changes nothing.
	apply func(*tree) error
	// names are those that it makes or removes.
	names []string
	// final means that the call only completes acknowledged changes, so that nothing may refuse it.
	final bool
	syncs bool
	// doubtful means that it renames a file whose writes an eviction may have taken, which may be refused.
	doubtful bool
}

func (wr *writer) ownAtSync() string  { return "/" + wr.host + "-fsync" }
func (wr *writer) ownAtClose() string { return "/" + wr.host + "-close" }

func (wr *writer) tops() []string {
	return []string{wr.ownAtSync(), wr.ownAtClose(), sharedAtSync, sharedAtClose}
}

// threads returns the writers of its program.
func (wr *writer) threads() []*writer {
	return slices.DeleteFunc(slices.Clone(wr.run.writers), func(other *writer) bool { return other.host != wr.host })
}

func (wr *writer) stopped() bool { return wr.run.stopping || wr.dead() }

// take makes a call unless the round is over, and reports whether it has succeeded.
func (wr *writer) take(s step) bool { return (s.final && !wr.lost || !wr.stopped()) && wr.perform(s) }

func (wr *writer) perform(s step) bool {
	w, began, closedTo := wr.w, time.Now(), wr.closedTo
	wr.run.serial++
	what := fmt.Sprintf("#%d %s", wr.run.serial, s.what)
	var refusal error
	if next := wr.now().clone(); s.apply != nil {
		next.cramped = wr.run.excuses(syscall.ENOSPC, began)
		if refusal = s.apply(next); refusal == nil {
			wr.pending = &state{tree: next, call: what}
		}
	}
	if wr.called != nil {
		wr.called()
	}
	err := wr.call(what, s.do)
	if closedTo == wr.closedTo && slices.ContainsFunc(s.names, func(name string) bool { return path.Dir(name) == closedTo }) {
		refusal = syscall.EACCES
	}
	switch {
	case wr.dead() || wr.lost && (err != nil || wr.run.evicted):
		wr.straggler, wr.stragglerErr, wr.run.stopping = &s, err, true
		return false
	case err == nil && refusal != nil:
		w.violation(nil, "%s on %s succeeds, but should give %v", what, wr.name, refusal)
	case err == nil:
		if wr.pending != nil {
			wr.acknowledge(time.Now())
			w.counts["changes"]++
		}
		if wr.pending = nil; s.syncs {
			wr.require(wr.last(), "the fsync "+what+" has covered it")
		}
	case refusal != nil && isAny(err, syscall.ENOENT, syscall.EEXIST, syscall.ENOTEMPTY, syscall.EISDIR, syscall.ENOTDIR, syscall.EINVAL, syscall.EACCES):
		w.counts["calls that were rightly refused"]++
	case s.doubtful && errors.Is(err, syscall.EIO):
		w.counts["renames refused after an eviction"]++
	case !s.final && wr.run.excuses(err, began):
		w.counts["calls refused for a quota, a full disk or a closed folder"]++
	default:
		w.violation(nil, "%s on %s fails: %v", what, wr.name, err)
	}
	wr.pending = nil
	return err == nil
}

func (wr *writer) chooseWork(r *rand.Rand) {
	wr.small = r.IntN(2) == 0
	own := []string{wr.ownAtSync()}
	wr.folders = pick(r, own, own, own, []string{wr.ownAtClose()}, []string{sharedAtSync}, []string{sharedAtClose}, wr.tops()[:2], wr.tops())
}

// work makes changes in bursts until the round ends.
func (wr *writer) work(r *rand.Rand) {
	actions := slices.Concat(
		slices.Repeat([]func(*rand.Rand){wr.createFile, wr.remove}, 5),
		slices.Repeat([]func(*rand.Rand){wr.replaceFile, wr.rename, wr.mkdir, wr.advanceFile}, 3),
		[]func(*rand.Rand){wr.symlink, wr.link, wr.chmod, wr.chmod, wr.lookAtOwn},
	)
	// These may all wait for the server, so that with them a log seldom grows long.
	for _, rare := range []func(*rand.Rand){wr.truncate, wr.reopenFile, wr.sync, wr.claim, wr.beLookedAt} {
		actions = append(actions, slices.Repeat([]func(*rand.Rand){rare}, pick(r, 0, 0, 1, 2))...)
	}
	for !wr.stopped() {
		for n := r.IntN(pick(r, 10, 10, 20, 100)); n > 0 && !wr.stopped(); n-- {
			pick(r, actions...)(r)
		}
		wr.w.sleep(between(r, 0, pick(r, 10*time.Millisecond, 500*time.Millisecond, 2*time.Second)))
	}
}

// existing picks a path in the round's folders whose inode suits, or returns "".
func (wr *writer) existing(r *rand.Rand, suits func(name string, n inode) bool) string {
	t := wr.now()
	paths := slices.DeleteFunc(t.paths(), func(name string) bool {
		n, _ := t.at(name)
		return !suits(name, n) || !slices.ContainsFunc(wr.folders, func(top string) bool { return name == top || isBelow(name, top) })
	})
	if len(paths) == 0 {
		return ""
	}
	return pick(r, paths...)
}

func anyBelowTop(name string, _ inode) bool { return !isTop(name) }
func anyFolder(_ string, n inode) bool      { return n.mode.IsDir() }
func anyFile(_ string, n inode) bool        { return n.mode.IsRegular() }

// anyClosedFile leaves out the open files, which have one writer.
func (wr *writer) anyClosedFile(name string, n inode) bool {
	return n.mode.IsRegular() && !slices.ContainsFunc(wr.open, func(f *openFile) bool { return f.key == wr.now().names[name] })
}

// someName returns a name that may be taken. There are few, so that they are used again and again.
func (wr *writer) someName(r *rand.Rand) string {
	dir := wr.existing(r, func(name string, n inode) bool { return n.mode.IsDir() && strings.Count(name, "/") < 4 })
	return path.Join(dir, fmt.Sprint(wr.name, r.IntN(8)))
}

func (wr *writer) newKey() int {
	wr.run.serial++
	return wr.run.serial
}

func (wr *writer) someSize(r *rand.Rand) int {
	if wr.small {
		return pick(r, 0, 1+r.IntN(200), 1+r.IntN(200))
	}
	return pick(r, 0, 1+r.IntN(200), 1+r.IntN(200), 1+r.IntN(inlineSize), inlineSize+1+r.IntN(2*inlineSize))
}

// someBytes returns text that no other file has.
func (wr *writer) someBytes(r *rand.Rand) string {
	size, word := wr.someSize(r), fmt.Sprintf("%016x ", r.Uint64())
	return strings.Repeat(word, size/len(word)+1)[:size]
}

// openAt opens a file, which it makes if it is missing or flag has O_EXCL. It returns nil if it fails.
func (wr *writer) openAt(r *rand.Rand, name string, flag int) *openFile {
	old, exists := wr.now().at(name)
	f := &openFile{key: wr.now().names[name], extra: wr.someBytes(r), isNew: !exists || flag&os.O_EXCL != 0}
	s := step{what: fmt.Sprintf("open %s with flags %#x", name, flag), do: func(ctx context.Context) (err error) {
		f.File, err = wr.OpenFile(ctx, name, os.O_WRONLY|flag, 0o600)
		return err
	}}
	extra := f.extra
	if f.isNew {
		f.key, s.names, s.what = wr.newKey(), []string{name}, "create "+name
		s.apply = func(t *tree) error {
			return t.create(name, f.key, inode{mode: 0o600, modes: []fs.FileMode{0o600}, adding: extra})
		}
	} else {
		if flag&os.O_TRUNC == 0 {
			f.content = old.data
		}
		s.apply = func(t *tree) error {
			if _, ok := t.names[name]; !ok && flag&os.O_CREATE != 0 { // an eviction has undone the file
				return t.create(name, f.key, inode{mode: 0o600})
			}
			return t.update(t.names[name], func(n *inode) error {
				if n.adding, n.modes = extra, []fs.FileMode{n.mode}; flag&os.O_TRUNC != 0 {
					n.store("")
				}
				return t.mayWrite(*n)
			})
		}
	}
	if !wr.take(s) {
		if !wr.dead() && f.File != nil { // the call has outlasted an eviction
			_ = wr.call("close "+name, f.closing().do) // nothing was written
		}
		return nil
	}
	wr.open = append(wr.open, f)
	return f
}

func (wr *writer) write(f *openFile) {
	extra, at := f.extra, int64(len(f.content))
	f.extra = ""
	if extra != "" && wr.take(step{
		what: fmt.Sprintf("write %d bytes to %s", len(extra), f.Name()),
		do: func(context.Context) error {
			_, err := f.WriteAt([]byte(extra), at)
			return err
		},
		apply: func(t *tree) error {
			return t.update(f.key, func(n *inode) error { n.adding, n.written = extra, true; return nil })
		},
	}) {
		f.content += extra
	}
}

func (f *openFile) closing() step {
	return step{what: "close " + f.Name(), final: true, do: func(context.Context) error { return f.Close() }, apply: f.close}
}

// close completes the file in the model.
func (f *openFile) close(t *tree) error {
	changed := f.isNew
	err := t.update(f.key, func(n *inode) error {
		if n.data != f.content {
			n.store(f.content)
		}
		changed = changed || len(n.modes) > 1
		n.adding, n.written, n.modes = "", false, nil
		return nil
	})
	t.firm, t.closed = t.firm || changed && !t.inodes[f.key].deferred, f.key
	return err
}

func (wr *writer) closeFile(f *openFile) bool {
	if wr.lost && wr.stopped() {
		return false
	}
	wr.open = slices.DeleteFunc(wr.open, func(other *openFile) bool { return other == f })
	return wr.take(f.closing())
}

func (wr *writer) closeFiles() {
	for _, f := range slices.Clone(wr.open) {
		wr.closeFile(f)
	}
}

// fill writes and closes a file, or now and then leaves some of that for later.
func (wr *writer) fill(r *rand.Rand, f *openFile) {
	if f == nil || len(wr.open) < 4 && r.IntN(10) == 0 {
		return
	}
	if wr.write(f); len(wr.open) >= 4 || r.IntN(10) > 0 {
		wr.closeFile(f)
	}
}

func (wr *writer) createFile(r *rand.Rand) {
	name, flag := wr.someName(r), os.O_CREATE|os.O_EXCL
	if _, taken := wr.now().at(name); !taken {
		flag = pick(r, flag, os.O_CREATE|os.O_TRUNC)
	}
	wr.fill(r, wr.openAt(r, name, flag))
}

func (wr *writer) reopenFile(r *rand.Rand) {
	if name := wr.existing(r, wr.anyClosedFile); name != "" {
		wr.fill(r, wr.openAt(r, name, pick(r, 0, os.O_CREATE|os.O_TRUNC)))
	}
}

func (wr *writer) advanceFile(r *rand.Rand) {
	if len(wr.open) > 0 {
		wr.fill(r, pick(r, wr.open...))
	}
}

// replaceFile writes a new file and renames it over an old one, as an editor does.
func (wr *writer) replaceFile(r *rand.Rand) {
	name := wr.existing(r, anyFile)
	if name == "" {
		return
	}
	temp := path.Join(path.Dir(name), wr.name+"-new")
	if f := wr.openAt(r, temp, os.O_CREATE|os.O_EXCL); f != nil {
		if wr.write(f); wr.closeFile(f) {
			wr.move(temp, name)
		}
	}
}

func (wr *writer) rename(r *rand.Rand) {
	if from := wr.existing(r, anyBelowTop); from != "" {
		wr.move(from, wr.someName(r))
	}
}

func (wr *writer) move(from, to string) {
	key, meant := wr.now().names[from], wr.now().inodes[wr.now().names[from]]
	if key == wr.now().names[to] {
		return
	}
	wr.take(step{
		what: "rename " + from + " to " + to, names: []string{from, to}, doubtful: key < wr.evictedAt,
		do: func(ctx context.Context) error { return wr.Rename(ctx, from, to) },
		apply: func(t *tree) error {
			// A rename that outlasts an eviction must not put what is left of a closed file in another's place.
			into, _ := t.at(path.Dir(to))
			n := t.inodes[key]
			if _, replaces := t.names[to]; replaces && into.atSync && t.names[from] == key && meant.modes == nil && n.data != meant.data {
				return syscall.EIO
			}
			return t.rename(from, to)
		},
	})
}

func (wr *writer) mkdir(r *rand.Rand) {
	name, key := wr.someName(r), wr.newKey()
	wr.take(step{
		what: "mkdir " + name, names: []string{name},
		do:    func(ctx context.Context) error { return wr.Mkdir(ctx, name, 0o700) },
		apply: func(t *tree) error { return t.create(name, key, inode{mode: fs.ModeDir | 0o700}) },
	})
}

func (wr *writer) symlink(r *rand.Rand) {
	name, key := wr.someName(r), wr.newKey()
	target := fmt.Sprint("nowhere", key)
	wr.take(step{
		what: "symlink " + name, names: []string{name},
		do:    func(ctx context.Context) error { return wr.Symlink(ctx, target, name) },
		apply: func(t *tree) error { return t.create(name, key, inode{mode: fs.ModeSymlink | 0o777, data: target}) },
	})
}

func (wr *writer) link(r *rand.Rand) {
	if from, to := wr.existing(r, anyFile), wr.someName(r); from != "" {
		wr.take(step{
			what: "link " + from + " to " + to, names: []string{to},
			do:    func(ctx context.Context) error { return wr.Link(ctx, from, to) },
			apply: func(t *tree) error { return t.link(from, to) },
		})
	}
}

// remove takes several names once the tree is large.
func (wr *writer) remove(r *rand.Rand) {
	for range 1 + len(wr.now().names)/30 {
		name := wr.existing(r, anyBelowTop)
		if name == "" || r.IntN(10) == 0 {
			name = wr.someName(r)
		}
		wr.take(step{
			what: "remove " + name, names: []string{name},
			do:    func(ctx context.Context) error { return wr.Remove(ctx, name) },
			apply: func(t *tree) error { return t.remove(name) },
		})
	}
}

func (wr *writer) chmod(r *rand.Rand) {
	name := wr.existing(r, func(name string, n inode) bool { return !isTop(name) && n.mode&fs.ModeSymlink == 0 })
	if name == "" {
		return
	}
	perm := pick[fs.FileMode](r, 0o755, 0o750, 0o711, 0o555)
	wr.take(step{
		what: fmt.Sprintf("chmod %o %s", perm, name),
		do:   func(ctx context.Context) error { return wr.Chmod(ctx, name, perm) },
		apply: func(t *tree) error {
			return t.update(t.names[name], func(n *inode) error {
				if n.mode = n.mode.Type() | perm; n.modes != nil {
					n.modes = append(slices.Clone(n.modes), perm)
				}
				return nil
			})
		},
	})
}

func (wr *writer) truncate(r *rand.Rand) {
	name, size := wr.existing(r, wr.anyClosedFile), wr.someSize(r)
	if name == "" {
		return
	}
	wr.take(step{
		what: fmt.Sprintf("truncate %s to %d", name, size),
		do:   func(ctx context.Context) error { return wr.Truncate(ctx, name, int64(size)) },
		apply: func(t *tree) error {
			return t.update(t.names[name], func(n *inode) error {
				n.store((n.data + strings.Repeat("\x00", size))[:size])
				return t.mayWrite(*n)
			})
		},
	})
}

// syncing returns the step that opens a file or a folder, and syncs it.
func (p *program) syncing(name string) step {
	return step{what: "fsync " + name, final: true, syncs: true, do: func(ctx context.Context) error {
		f, err := p.Open(ctx, name)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	}}
}

func (wr *writer) sync(r *rand.Rand) {
	if len(wr.open) == 0 || r.IntN(2) == 0 {
		if name := wr.existing(r, pick(r, anyFolder, anyFile)); name != "" {
			wr.take(wr.syncing(name))
		}
		return
	}
	f := pick(r, wr.open...)
	wr.take(step{
		what: "fsync the open " + f.Name(), final: true, syncs: true,
		do: func(context.Context) error { return f.Sync() },
		apply: func(t *tree) error {
			return t.update(f.key, func(n *inode) error {
				exposed := n.exposed // by an earlier descriptor
				n.store(f.content)
				n.adding, n.written, n.exposed, n.modes = f.extra, false, exposed, []fs.FileMode{n.mode}
				return nil
			})
		},
	})
}

func (wr *writer) lookAtOwn(r *rand.Rand) { wr.lookAt(r, wr) }

// beLookedAt has another client look right after a call has returned.
func (wr *writer) beLookedAt(r *rand.Rand) { wr.run.onlooker.lookAt(r, wr) }

// A claim is a name in a shared folder that both writers try to make. It is in neither's tree.
type claim struct {
	winner *program
	// seen means that a writer has been told that the name is taken.
	seen bool
}

func (wr *writer) claim(r *rand.Rand) {
	if wr.name != wr.host {
		return // it could see a name that its own program has not made durable
	}
	run, began := wr.run, time.Now()
	name := fmt.Sprintf("%s/claim%d", pick(r, sharedAtSync, sharedAtClose), len(run.claims)/2+r.IntN(2))
	if run.claims[name] == nil {
		run.claims[name] = &claim{}
	}
	c, asFile := run.claims[name], r.IntN(2) == 0
	err := wr.call("claim "+name, func(ctx context.Context) error {
		if !asFile {
			return wr.Mkdir(ctx, name, 0o700)
		}
		f, err := wr.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return f.Close()
	})
	switch {
	case wr.lost:
	case err == nil && c.winner != nil && !c.winner.lost:
		wr.w.violation(nil, "%s has made %s, which %s had made", wr.name, name, c.winner.name)
	case err == nil:
		c.winner = wr.program
	case errors.Is(err, fs.ErrExist):
		c.seen = c.seen || c.winner != wr.program
	case !run.excuses(err, began):
		wr.w.violation(nil, "%s can't make %s: %v", wr.name, name, err)
	}
}
