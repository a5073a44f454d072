package coherence

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

var ops = flag.Int("ops", 1200, "the calls of each player in TestHistoryIsLinearizable")

// Files start inline, and grow over a few stripe units.
const unit, maxSize = 8 * kib, 40 * kib

func TestHistoryIsLinearizable(t *testing.T) {
	c := start(t, cluster.Config{})
	c.SetLimit(3*time.Minute + time.Duration(*ops)*100*time.Millisecond)
	history, err := record(t, c, rounds(*ops))
	check(t, err)
	for _, part := range model.Partition(history) {
		if result, info := porcupine.CheckOperationsVerbose(model, part, 2*time.Minute); result != porcupine.Ok {
			t.Errorf("porcupine says %s, at the end of:\n%s", result, explain(part, info))
		}
	}
}

func TestHistoryIsNotLinearizableWithoutRecall(t *testing.T) {
	if testing.Short() {
		t.Skip("builds another pfsd")
	}
	testenv.FUSE(t)
	c := cluster.New(t, cluster.Config{Servers: 3})
	c.Meta.Args[0] = c.Path("pfsd-norecall")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-tags=pfs_norecall", "-o", c.Meta.Args[0], "../../cmd/pfsd")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	c.Meta.Start()
	for _, server := range c.IO {
		server.Start()
	}
	// Calls may fail here, but only wrong results from before that count.
	history, _ := record(t, c, 100)
	var wrongNames, wrongData bool
	for _, part := range model.Partition(history) {
		if porcupine.CheckOperationsTimeout(model, part, time.Minute) == porcupine.Illegal {
			isNames := part[0].Input.(step).file == namespace
			wrongNames, wrongData = wrongNames || isNames, wrongData || !isNames
		}
	}
	if !wrongNames || !wrongData {
		t.Errorf("found wrong names: %t, wrong data: %t; want both", wrongNames, wrongData)
	}
}

// A player makes random calls through one client. A mount has only one, since
// calls that overlap on a mount can leave SEEK_END behind.
type player struct {
	id     int
	client actor
	files  [dataFiles]handles
	random *rand.Rand
}

const players = 4

// record returns the history of two mounts and one Go client, with two players,
// and the first error of each player.
func record(t *testing.T, c *cluster.Cluster, calls int) ([]porcupine.Operation, error) {
	t.Logf("seed %d", *seed)
	api := dial(t, c)
	check(t, api.SetLayout(t.Context(), "/", layout.Layout{StripeSize: unit}))
	clients := [players]actor{mounted(c.Mount().Dir), mounted(c.Mount().Dir), native{t.Context(), api}, native{t.Context(), api}}
	var histories [players][]porcupine.Operation
	began := time.Now()
	play := func(id int, call func() ([]step, error)) error {
		from := time.Since(began)
		steps, err := call()
		to := time.Since(began)
		if err != nil {
			steps = []step{failed(steps[0].file, err)}
		}
		for _, s := range steps {
			histories[id] = append(histories[id], porcupine.Operation{ClientId: id, Input: s, Call: int64(from), Return: int64(to)})
		}
		return err
	}
	var all [players]*player
	for id, client := range clients {
		all[id] = &player{id: id, client: client, random: newRand(id)}
	}
	for name := range dataFiles {
		check(t, play(0, func() ([]step, error) { return all[0].create(name) }))
		open := func(p *player, flags int) file {
			f, err := p.client.open(fmt.Sprint(name), flags)
			check(t, err)
			t.Cleanup(func() { f.Close() })
			return f
		}
		// These get the page cache, as the file has no writer yet.
		for _, p := range all[:2] {
			p.files[name].cached = open(p, os.O_RDONLY)
		}
		for _, p := range all {
			p.files[name].direct, p.files[name].appender = open(p, os.O_RDWR), open(p, os.O_WRONLY|os.O_APPEND)
		}
	}
	var failures [players]error
	together(t, players, func(id int) error {
		for range calls {
			failures[id] = cmp.Or(failures[id], play(id, all[id].move()))
		}
		return nil
	})
	return slices.Concat(histories[:]...), errors.Join(failures[:]...)
}

// move returns the next call, after a pause now and then, which lets one client
// have a file to itself for a while.
func (p *player) move() func() ([]step, error) {
	if p.random.IntN(40) == 0 {
		time.Sleep(time.Duration(p.random.IntN(60)) * time.Millisecond)
	}
	if p.random.IntN(5) == 0 {
		return p.nameCall
	}
	return p.dataCall
}

func (p *player) dataCall() ([]step, error) {
	file := p.random.IntN(dataFiles)
	h, off := p.files[file], p.random.IntN(maxSize>>p.random.IntN(8))
	// within returns a length that keeps a call inside one block of the file.
	within := func(block int) int { return 1 + p.random.IntN(block-off%block) }
	data := func(n int) string { return string(fill(1+p.random.IntN(255), n)) }
	switch move := p.random.IntN(16); {
	case move < 4:
		written := data(within(unit))
		return []step{wrote(file, off, written)}, errorOf(h.direct.WriteAt([]byte(written), int64(off)))
	case move < 5:
		written := data(1 + p.random.IntN(unit))
		return []step{appended(file, written)}, errorOf(h.appender.Write([]byte(written)))
	case move < 6:
		return []step{truncated(file, off)}, h.direct.Truncate(int64(off))
	case move < 7:
		info, err := h.direct.Stat()
		if err != nil {
			return []step{failed(file, err)}, err
		}
		return []step{sawSize(file, "stat", int(info.Size()))}, nil
	case move < 8:
		size, err := h.direct.Seek(0, io.SeekEnd)
		return []step{sawSize(file, "SEEK_END", int(size))}, err
	case move < 11 && h.cached != nil:
		buf := make([]byte, within(pageSize))
		n, err := readOnce(h.cached, buf, off)
		return readCached(file, off, len(buf), string(buf[:n])), err
	}
	buf := make([]byte, within(unit))
	n, err := readOnce(h.direct, buf, off)
	return []step{read(file, off, len(buf), string(buf[:n]))}, err
}

func (p *player) nameCall() ([]step, error) {
	name := p.random.IntN(len(state{}.inodes))
	switch p.random.IntN(4) {
	case 0:
		return p.create(name)
	case 1:
		// Each player renames to names of its own. Linux answers a rename by itself
		// if another has just moved the same file to the same name.
		to := p.id + players*p.random.IntN(2)
		err := p.client.rename(fmt.Sprint(name), fmt.Sprint(to))
		return []step{renamed(name, to, err == nil)}, overlook(err, fs.ErrNotExist)
	}
	info, err := p.client.stat(fmt.Sprint(name))
	return []step{lookedUp(name, inode(info, err))}, overlook(err, fs.ErrNotExist)
}

func (p *player) create(name int) ([]step, error) {
	f, err := p.client.open(fmt.Sprint(name), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return []step{created(name, 0)}, overlook(err, fs.ErrExist)
	}
	info, err := f.Stat()
	return []step{created(name, inode(info, err))}, errors.Join(err, f.Close())
}

func inode(info fs.FileInfo, err error) uint64 {
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}

func overlook(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// readOnce makes one call, where an os.File would repeat a short read.
func readOnce(f file, buf []byte, off int) (int, error) {
	if f, ok := f.(*os.File); ok {
		n, err := syscall.Pread(int(f.Fd()), buf, int64(off))
		return max(n, 0), err
	}
	n, err := f.ReadAt(buf, int64(off))
	return n, overlook(err, io.EOF)
}

// explain lists the calls up to the first that fits into no order.
func explain(history []porcupine.Operation, info porcupine.LinearizationInfo) (text string) {
	placed := 0
	for _, order := range info.PartialLinearizations()[0] {
		placed = max(placed, len(order))
	}
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	for _, op := range history[max(0, placed-25):min(len(history), placed+players)] {
		text += fmt.Sprintf("%12v to %12v, player %d: %s\n", time.Duration(op.Call), time.Duration(op.Return), op.ClientId, op.Input.(step).text)
	}
	return text
}
