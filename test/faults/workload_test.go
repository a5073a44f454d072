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
	laneSize = 300*kib + 123 // lanes that share a file also share blocks
	// stuckAfter is how long a step may keep failing. No fault lasts nearly as long.
	stuckAfter = 2 * time.Minute
)

// copyFolders has the folders of files with one, two and three copies.
var copyFolders = []string{"1", "2", "3"}

// A lane is one writer and the bytes that are its alone: a file, or a part of one.
// A step that fails is repeated until it is acknowledged, so the model is exact.
type lane struct {
	name   string
	shared bool
	base   int64
	mounts []string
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
	for _, name := range []string{args[1] + "/fewest", "2/a", "2/b", "2/c", "3/a"} {
		lanes = append(lanes, &lane{name: name})
	}
	for i := range int64(4) {
		lanes = append(lanes, &lane{name: copyFolders[1+i/2] + "/shared", shared: true, base: i % 2 * laneSize, model: make([]byte, laneSize)})
	}
	total := tally{lanes: len(lanes), lap: map[*lane]bool{}}
	writers, ctx := errgroup.WithContext(stop)
	for i, l := range lanes {
		l.mounts, l.random, l.tally = args[3:], rand.New(rand.NewPCG(seed, uint64(i))), &total
		if err := l.persist("create", func(mount string, _ bool) error { return l.save(filepath.Join(mount, l.name), 0, l.model) }); err != nil {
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
		time.Sleep(40 * time.Millisecond)
	}
	return nil
}

// persist tries something, on either mount, until it succeeds.
func (l *lane) persist(what string, try func(mount string, first bool) error) error {
	turn := l.random.IntN(len(l.mounts))
	for i, began := 0, time.Now(); ; i++ {
		mount := l.mounts[(turn+i)%len(l.mounts)]
		err := try(mount, i == 0)
		l.recent = append(l.recent[max(0, len(l.recent)-11):], fmt.Sprintf("%s %s on %s: %v", time.Now().Format("04:05.000"), what, filepath.Base(mount), err))
		if err == nil || time.Since(began) > stuckAfter {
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
		return l.persist(fmt.Sprint("truncate to ", len(data)), func(mount string, _ bool) error {
			return os.Truncate(filepath.Join(mount, l.name), int64(len(data)))
		})
	}
	l.model = data
	return l.persist(fmt.Sprint("replace by ", len(data)), func(mount string, _ bool) error {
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
	return l.persist(fmt.Sprint("write ", off, " to ", off+len(data)), func(mount string, first bool) error {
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

func (l *lane) verify() error {
	var got []byte
	err := l.persist("read", func(mount string, _ bool) error {
		f, err := os.Open(filepath.Join(mount, l.name))
		if err != nil {
			return err
		}
		defer f.Close()
		if got = make([]byte, len(l.model)+1); l.shared {
			got = got[:laneSize]
		}
		n, err := f.ReadAt(got, l.base)
		if got = got[:n]; errors.Is(err, io.EOF) {
			return nil
		}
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
