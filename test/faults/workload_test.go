package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
)

// The workload is a process of its own, since one that has a file open on a
// stalled mount can't start the server that would end the stall.
const workloadVar = "FAULTS_WORKLOAD"

const (
	laneSize  = 300*kib + 123 // lanes that share a file also share blocks
	stepPause = 40 * time.Millisecond
	// stuckAfter is how long a step may keep failing. No fault lasts nearly as long.
	stuckAfter = 2 * time.Minute
)

// copyFolders has the folders of files with one, two and three copies.
var copyFolders = []string{"1", "2", "3"}

// atSync ends the name of the twin of each, which has --durable fsync.
const atSync = "-fsync"

// A lane is one writer and the bytes that are its alone: a file, or a part of one.
// A step that fails is repeated until it is acknowledged, so the model is exact.
type lane struct {
	name   string
	shared bool
	base   int64
	mounts []string
	// turn is the index of the mount that it tries first.
	turn   int
	random *rand.Rand
	tally  *tally
	model  []byte
	// recent describes the last steps, for a failure's report.
	recent []string
}

// lapMark is printed each time that every lane has taken a further step.
const lapMark = "~"

type tally struct {
	steps, bytes, failures atomic.Int64

	mu    sync.Mutex
	lanes int
	lap   map[*lane]bool
}

func (t *tally) stepped(l *lane) {
	t.steps.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lap[l] = true; len(t.lap) == t.lanes {
		clear(t.lap)
		fmt.Print(lapMark)
	}
}

// runWorkload takes a seed, the fewest copies of any file, a folder for the models,
// and the mounts. It works until SIGTERM, and then leaves in that folder what each
// file must hold.
func runWorkload(args []string) int {
	stop, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	seed, _ := strconv.ParseUint(args[0], 10, 64)
	var lanes []*lane
	for _, name := range []string{args[1] + "/fewest", args[1] + atSync + "/fewest", "2/a", "2" + atSync + "/a", "3/a"} {
		lanes = append(lanes, &lane{name: name})
	}
	for _, folder := range []string{"2", "3" + atSync} {
		for i := range int64(2) {
			lanes = append(lanes, &lane{name: folder + "/shared", shared: true, base: i * laneSize, model: make([]byte, laneSize)})
		}
	}
	total := tally{lanes: len(lanes), lap: map[*lane]bool{}}
	writers, ctx := errgroup.WithContext(stop)
	for i, l := range lanes {
		l.mounts, l.random, l.tally = args[3:], rand.New(rand.NewPCG(seed, uint64(i))), &total
		if err := l.change("create", func(mount string, _ bool) error { return l.save(filepath.Join(mount, l.name), 0, l.model) }); err != nil {
			fmt.Println(err)
			return 1
		}
	}
	fmt.Println("working")
	for _, l := range lanes {
		writers.Go(func() error { return l.work(ctx) })
	}
	err := writers.Wait()
	for _, l := range lanes {
		err = errors.Join(err, l.save(filepath.Join(args[2], l.name), 0, l.model))
	}
	if err != nil {
		fmt.Println("FAILED:", err)
		return 1
	}
	fmt.Printf("%d steps acknowledged, %d MiB read back, %d attempts failed\n", total.steps.Load(), total.bytes.Load()/mib, total.failures.Load())
	return 0
}

func (l *lane) work(ctx context.Context) error {
	for ctx.Err() == nil {
		err := l.step()
		if err == nil {
			err = l.verify()
		}
		if err != nil {
			return fmt.Errorf("%s %s at %d: %w, after %q", time.Now().Format(time.StampMilli), l.name, l.base, err, l.recent)
		}
		l.tally.stepped(l)
		if !l.durableAtSync() {
			time.Sleep(stepPause)
		}
	}
	return nil
}

func (l *lane) durableAtSync() bool { return strings.HasSuffix(filepath.Dir(l.name), atSync) }

// errUnreported ends the workload.
var errUnreported = errors.New("a change was missing, but the fsync after it succeeded")

// change is persist for a change that leads to the model. Where that may be lost with its mount, it
// is followed by a pause in which faults can strike, maybe a read, and an fsync of the folder.
func (l *lane) change(what string, try func(mount string, first bool) error) error {
	if !l.durableAtSync() {
		return l.persist(what, try)
	}
	reader, reads := l.mounts[l.random.IntN(len(l.mounts))], l.random.IntN(3) == 0
	return l.persist(what, func(mount string, first bool) error {
		folder, err := os.Open(filepath.Join(mount, filepath.Dir(l.name)))
		if err != nil {
			return err
		}
		defer folder.Close()
		if err := try(mount, first); err != nil {
			return err
		}
		time.Sleep(stepPause)
		var missing error
		if reads {
			if got, err := l.read(reader); err == nil {
				missing = expect.SameBytes(got, l.model)
			}
		}
		if err := folder.Sync(); err != nil || missing == nil {
			return err
		}
		return fmt.Errorf("%w: %w", errUnreported, missing)
	})
}

// persist tries something, on either mount, until it succeeds.
func (l *lane) persist(what string, try func(mount string, first bool) error) error {
	// A mount logs changes only of files that it has just made, and that no other has used.
	if !l.durableAtSync() || l.random.IntN(8) == 0 {
		l.turn = l.random.IntN(len(l.mounts))
	}
	for i, began := 0, time.Now(); ; i++ {
		mount := l.mounts[(l.turn+i)%len(l.mounts)]
		err := try(mount, i == 0)
		l.recent = append(l.recent[max(0, len(l.recent)-11):], fmt.Sprintf("%s %s on %s: %v", time.Now().Format("04:05.000"), what, filepath.Base(mount), err))
		if err == nil || errors.Is(err, errUnreported) || time.Since(began) > stuckAfter {
			return err
		}
		if l.tally.failures.Add(1)%100 == 0 {
			fmt.Println(l.name, l.recent[len(l.recent)-1])
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (l *lane) size() int {
	return l.random.IntN([]int{5 * kib, 40 * kib, laneSize}[l.random.IntN(3)]) + 1
}

func (l *lane) step() error {
	data := gen.Bytes(l.random.Uint64(), l.size())
	switch choice := l.random.IntN(10); {
	case l.shared || choice < 5:
		return l.write(l.random.IntN(laneSize-len(data)+1), data, 0)
	case choice < 7 && len(l.model) < laneSize:
		return l.write(len(l.model), data, os.O_APPEND)
	case choice < 9:
		l.model = resize(l.model, len(data))
		return l.change(fmt.Sprint("truncate to ", len(data)), func(mount string, _ bool) error {
			return os.Truncate(filepath.Join(mount, l.name), int64(len(data)))
		})
	}
	l.model = data
	return l.change(fmt.Sprint("replace by ", len(data)), func(mount string, _ bool) error {
		path := filepath.Join(mount, l.name)
		if err := l.save(path+".new", os.O_TRUNC, data); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	})
}

// write repeats an append as a plain write, so one that pfs itself repeats shows.
func (l *lane) write(off int, data []byte, appending int) error {
	l.model = resize(l.model, max(len(l.model), off+len(data)))
	copy(l.model[off:], data)
	sync := l.random.IntN(3) == 0
	return l.change(fmt.Sprint("write ", off, " to ", off+len(data)), func(mount string, first bool) error {
		if !first {
			appending = 0
		}
		f, err := os.OpenFile(filepath.Join(mount, l.name), os.O_WRONLY|appending, 0)
		if err != nil {
			return err
		}
		if appending != 0 {
			_, err = f.Write(data)
		} else {
			_, err = f.WriteAt(data, l.base+int64(off))
		}
		if err == nil && sync {
			err = f.Sync()
		}
		return errors.Join(err, f.Close())
	})
}

func (l *lane) save(path string, flag int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, l.base)
	return errors.Join(err, f.Close())
}

func (l *lane) read(mount string) ([]byte, error) {
	f, err := os.Open(filepath.Join(mount, l.name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	got := make([]byte, len(l.model)+1)
	if l.shared {
		got = got[:laneSize]
	}
	n, err := f.ReadAt(got, l.base)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return got[:n], err
}

func (l *lane) verify() error {
	var got []byte
	err := l.persist("read", func(mount string, _ bool) (err error) {
		got, err = l.read(mount)
		return err
	})
	if err != nil {
		return err
	}
	l.tally.bytes.Add(int64(len(got)))
	return expect.SameBytes(got, l.model)
}

func resize(b []byte, n int) []byte {
	return append(slices.Clone(b[:min(n, len(b))]), make([]byte, max(0, n-len(b)))...)
}
