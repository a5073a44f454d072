package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
)

// racedSize is more than the last server has room for, whichever objects it holds.
const racedSize = 768 << 10

// A race is a file to whose holes clients write, while a fallocate of it fails again and again.
type race struct {
	*world
	file *file
	// synced has the blocks whose one write has been synced, by offset.
	synced           map[int64][]byte
	writing, refused int
}

func TestUndoingAFallocateSparesRacingWrites(t *testing.T) {
	first := gen.Seed(t)
	for seed := first; seed < first+4; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				w, r := newWorld(t, seed, dir), rand.New(rand.NewPCG(seed, 0))
				w.mu.Lock()
				defer w.end()
				w.build(r)
				c := &race{world: w, file: w.newFile(), synced: map[int64][]byte{}}
				c.run(r, 1+int(seed%2))
			})
		})
	}
}

func (c *race) run(r *rand.Rand, copies int) {
	l := layout.Layout{StripeSize: 16 << 10, StripeCount: len(c.servers), Copies: copies, InlineSize: layout.NoInline}
	m := c.clients[0].mount
	if err := c.call(c.file, m, "create", func(ctx context.Context) error {
		attr, err := m.Create(ctx, inRoot(c.file.label), engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l})
		c.file.ino = attr.Ino
		return err
	}); err != nil {
		c.violation(c.file, "the file can't be made: %v", err)
		return
	}
	small := c.servers[len(c.servers)-1]
	small.space.Available = small.space.Total/20 + 16*blockSize
	small.applyFaults()

	var racers sync.WaitGroup
	blocks := r.Perm(racedSize / blockSize)
	for i, client := range c.clients {
		r := fork(r)
		c.writing++
		c.spawn(&racers, func() { c.write(r, client, blocks[i*20:][:20]) })
	}
	allocating, disturbing := fork(r), fork(r)
	c.spawn(&racers, func() { c.allocate(allocating) })
	c.spawn(&racers, func() {
		for c.sleep(between(disturbing, 0, 2*time.Second)) && c.writing > 0 {
			pick(disturbing, resetConnections, delay, partition)(c.world, disturbing)
		}
	})
	c.unlocked(racers.Wait)
	if c.converge() {
		c.check()
	}
}

// with opens the file for one call. Faults make any of that fail.
func (c *race) with(client *client, what string, do func(context.Context, *engine.File) error) error {
	m := client.mount
	return c.call(c.file, m, what, func(ctx context.Context) error {
		f, err := m.Open(ctx, c.file.ino, syscall.O_RDWR)
		if err != nil {
			return err
		}
		return errors.Join(do(ctx, f), f.Close(ctx))
	})
}

// write fills each of some blocks once. Beside each write it reserves the whole file below the
// engine, whose lease would keep the two apart. That is how a write and an undoing meet if a fence fails.
func (c *race) write(r *rand.Rand, client *client, blocks []int) {
	defer func() { c.writing-- }()
	for _, block := range blocks {
		off, data, lead := int64(block)*blockSize, gen.Bytes(r.Uint64(), blockSize), between(r, 0, 2*time.Millisecond)
		err := c.with(client, fmt.Sprint("write at ", off), func(ctx context.Context, f *engine.File) error {
			if err := f.Allocate(ctx, engine.Space{Offset: racedSize, Length: 1, Reserve: true, Extend: true}, 0); err != nil {
				return err
			}
			var reserving sync.WaitGroup
			reserving.Go(func() {
				_ = f.WithObjects(ctx, func(servers *objects.Client, file objects.File) error {
					_, _, err := servers.Reserve(ctx, file, 0, racedSize)
					return err
				})
			})
			time.Sleep(lead)
			_, err := f.Write(ctx, data, off, engine.Direct)
			if reserving.Wait(); err != nil {
				return err
			}
			return f.Sync(ctx)
		})
		if err == nil {
			c.synced[off] = data
		}
		c.sleep(between(r, 0, 300*time.Millisecond))
	}
}

func (c *race) allocate(r *rand.Rand) {
	for c.sleep(between(r, 0, 200*time.Millisecond)) && c.writing > 0 {
		space := engine.Space{Length: racedSize, Reserve: true, Extend: r.IntN(2) == 0}
		err := c.with(pick(r, c.clients...), "fallocate", func(ctx context.Context, f *engine.File) error { return f.Allocate(ctx, space, 0) })
		if errors.Is(err, syscall.ENOSPC) {
			c.refused++
		}
	}
}

func (c *race) check() {
	if c.refused == 0 || len(c.synced) == 0 {
		c.violation(c.file, "nothing raced: %d fallocates were refused, and %d writes synced", c.refused, len(c.synced))
	}
	got := make([]byte, racedSize)
	if err := persist(func() error {
		return c.with(c.clients[0], "read", func(ctx context.Context, f *engine.File) error {
			_, err := f.Read(ctx, got, 0, engine.Direct)
			return err
		})
	}); err != nil {
		c.violation(c.file, "the file can't be read: %v", err)
	}
	for off, want := range c.synced {
		if !bytes.Equal(got[off:][:blockSize], want) {
			c.violation(c.file, "the write at %d is gone", off)
		}
	}
}
