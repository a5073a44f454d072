package upgrade

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
)

// The workload is a process of its own, since one that has a file open on a
// stalled mount can't start the server that would end the stall.
const workloadVar = "UPGRADE_WORKLOAD"

// lapMark is printed each time that every file has been changed and checked.
const lapMark = "~"

var workFiles = []string{"one/a", "two/a", "two/b", "two/c"}

func TestMain(m *testing.M) {
	if os.Getenv(workloadVar) == "" {
		testenv.Overlap(4)
		os.Exit(m.Run())
	}
	if err := work(os.Args[1], os.Args[2:]); err != nil {
		fmt.Println("FAILED:", err)
		os.Exit(1)
	}
}

// work changes files through one mount and checks them through all, until SIGTERM.
// It then leaves in a folder what each file must hold.
func work(models string, mounts []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	random, model := rand.New(rand.NewPCG(1, 2)), map[string][]byte{}
	for ctx.Err() == nil {
		for _, name := range workFiles {
			next, err := change(random, filepath.Join(mounts[random.IntN(len(mounts))], name), model[name])
			for _, mount := range mounts {
				err = errors.Join(err, verify(filepath.Join(mount, name), next))
			}
			if model[name] = next; err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		fmt.Print(lapMark)
		time.Sleep(20 * time.Millisecond)
	}
	for name, data := range model {
		path := filepath.Join(models, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// change overwrites part of a file, truncates it or replaces it, and returns its new content.
func change(random *rand.Rand, path string, model []byte) ([]byte, error) {
	data := gen.Bytes(random.Uint64(), 1+random.IntN([]int{5 << 10, 200 << 10}[random.IntN(2)]))
	switch choice := random.IntN(8); {
	case choice == 0 || model == nil:
		return data, persist(func() error {
			if err := writeAt(path+".new", os.O_CREATE|os.O_TRUNC, data, 0); err != nil {
				return err
			}
			return os.Rename(path+".new", path)
		})
	case choice == 1:
		return resize(model, len(data)), persist(func() error { return os.Truncate(path, int64(len(data))) })
	}
	off := random.IntN(200 << 10)
	model = resize(model, max(len(model), off+len(data)))
	copy(model[off:], data)
	return model, persist(func() error { return writeAt(path, 0, data, int64(off)) })
}

func writeAt(path string, flag int, data []byte, off int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flag, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, off)
	return errors.Join(err, f.Sync(), f.Close())
}

func verify(path string, want []byte) error {
	var got []byte
	err := persist(func() (err error) {
		got, err = os.ReadFile(path)
		return err
	})
	if err != nil {
		return err
	}
	return expect.SameBytes(got, want)
}

// persist repeats a step until it is acknowledged, so the model is exact. A step may
// fail when a busy machine has cost a mount its session, but not again and again.
func persist(step func() error) (err error) {
	for range 3 {
		if err = step(); err == nil {
			break
		}
		fmt.Println(err)
		time.Sleep(time.Second)
	}
	return err
}

func resize(b []byte, n int) []byte {
	return append(slices.Clone(b[:min(n, len(b))]), make([]byte, max(0, n-len(b)))...)
}
