package sim

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

// A client is a machine with a mount, which is made again if it dies.
type client struct {
	w     *world
	name  string
	mount *mount // nil while there is none
}

type mount struct {
	*engine.Engine
	name string
	plug *plug
	dead bool
	// syncs counts its calls under way that could report a lost change.
	syncs int
}

func (w *world) newClient(name string) *client {
	c := &client{w: w, name: name}
	w.spawn(&w.running, func() {
		for w.sleep(500 * time.Millisecond) {
			if c.mount == nil {
				c.connect()
			}
		}
	})
	return c
}

func (c *client) connected() bool { return c.mount != nil }

func (c *client) connect() {
	w := c.w
	m := &mount{name: c.name, plug: w.net.plug(c.name, 500*time.Microsecond)}
	config := engine.Config{Meta: w.meta.addr, Dial: m.plug.Dial, Key: w.key, Timeout: clientTimeout, Memory: engine.MinMemory, Name: c.name, Log: w.trace.log(c.name)}
	var err error
	if w.unlocked(func() { m.Engine, err = engine.Dial(w.ctx, config) }); err == nil {
		c.mount = m
	}
	if w.ctx.Err() != nil {
		c.kill()
	}
}

func (c *client) kill() {
	m := c.mount
	if m == nil {
		return
	}
	c.w.copies.assess() // while it can still say where its files are
	m.plug.pull(false)
	m.dead, c.mount = true, nil
	c.w.running.Go(func() { _ = m.Close() }) // it can save nothing
}

var errDead = errors.New("the client has died")

// call makes one call on a mount about a file, and puts it in the trace.
func (w *world) call(f *file, m *mount, what string, do func(context.Context) error) (err error) {
	began := time.Now()
	if !m.dead {
		ctx, cancel := context.WithTimeout(w.ctx, patience)
		defer cancel()
		if w.unlocked(func() { err = do(ctx) }); ctx.Err() != nil {
			w.violation(f, "%s on %s hangs: %v", what, m.name, err)
		}
	}
	if m.dead {
		err = errDead
	}
	w.counts["calls"]++
	if err != nil {
		w.counts["calls that failed"]++
		f.logf("%s on %s fails after %v: %v", what, m.name, time.Since(began), err)
	} else {
		f.logf("%s on %s", what, m.name)
	}
	w.review()
	w.observe(f)
	return err
}
