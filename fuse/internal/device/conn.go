// Package device carries requests and replies over /dev/fuse, in a way that lets another process
// carry on. go-fuse decodes the requests, but its own loop can neither stop nor start without an INIT.
//
// The kernel copies each request straight into shared memory, where it stays until it has been
// answered. So whenever a daemon dies, the next one finds all that the kernel is waiting for, and how
// far each had got. That needs no FUSE_NOTIFY_RESEND, which would not say how far.
package device

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// maxIdleReaders bounds the threads that wait for the kernel, however many cores there are.
const maxIdleReaders = 16

// A Conn is a daemon's connection to the kernel.
//
// Each reader serves the request that it has read, and first starts another reader if it was the
// last. So a request costs no switch of threads.
type Conn struct {
	Notifier
	log   *zap.Logger
	slots *slots

	fs       gofuse.RawFileSystem
	protocol *gofuse.ProtocolServer
	workers  sync.WaitGroup

	mu          sync.Mutex
	changed     sync.Cond
	idleReaders int
	readers     map[*slot]int // with the thread of each
	// busy has the requests that have been read and not answered, by their numbers.
	busy  map[uint64]*slot
	gate  gate
	ended bool
}

// New takes a descriptor of /dev/fuse, which the caller must keep open. spoil is called if a
// request had to be read into memory that is not shared.
func New(file *os.File, spoil func(), log *zap.Logger) (*Conn, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Conn{Notifier: Notifier{raw: raw}, log: log, readers: map[*slot]int{}, busy: map[uint64]*slot{}}
	c.changed.L = &c.mu
	c.slots, err = newSlots(spoil)
	return c, err
}

// Requests returns the file that the next daemon's [Conn.Inherit] takes. The caller must close it.
func (c *Conn) Requests() *os.File { return c.slots.region.File() }

// ReadInit returns the first request of a new mount.
func (c *Conn) ReadInit() ([]byte, error) {
	s := c.slots.take()
	defer c.slots.give(s)
	if err := c.read(s); err != nil {
		return nil, err
	}
	defer s.clear()
	return append([]byte(nil), s.request()...), nil
}

// Attach names the filesystem, and returns the answer to the mount's INIT. It sends nothing.
func (c *Conn) Attach(fs gofuse.RawFileSystem, options *gofuse.MountOptions, init []byte) (reply []byte, _ error) {
	c.fs, c.protocol, reply = fs, gofuse.NewProtocolServer(fs, options), make([]byte, maxStaged)
	n, status := c.protocol.HandleRequest([][]byte{init}, [][]byte{reply})
	if !status.Ok() || as[gofuse.OutHeader](reply).Status != 0 {
		return nil, errors.New("the kernel's version of FUSE is not supported")
	}
	return reply[:n], nil
}

// Offer returns what the kernel said of itself in an INIT.
func Offer(init []byte) *gofuse.InitIn {
	offer := new(gofuse.InitIn)
	copy(bytesOf(offer), init) // which is shorter on older kernels
	return offer
}

// Serve returns a channel that is closed once the kernel has ended the connection, or it has been
// sealed, and all requests have returned.
func (c *Conn) Serve() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idleReaders = min(runtime.GOMAXPROCS(0), maxIdleReaders)
	c.workers.Go(c.readAndServe)
	c.sendFailures()
	c.startParked()
	done := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(done)
	}()
	return done
}

func (c *Conn) readAndServe() {
	s := c.slots.take()
	for {
		reading, err := c.await(s)
		if !reading {
			c.slots.give(s)
			return
		}
		switch c.admit(s, err) {
		case serve:
			if !c.serve(s) {
				return
			}
		case parked:
			s = c.slots.take()
		}
	}
}

// await reads a request into the slot, unless there are enough readers or the reading is over.
func (c *Conn) await(s *slot) (reading bool, _ error) {
	// Seal has to wake the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	c.mu.Lock()
	if reading = !c.ended && !c.gate.sealed && len(c.readers) <= c.idleReaders; reading {
		c.readers[s] = thread
	}
	c.mu.Unlock()
	if !reading {
		return false, nil
	}
	return true, c.read(s)
}

func (c *Conn) read(s *slot) (err error) {
	if closed := c.raw.Control(func(fd uintptr) { _, err = unix.Read(int(fd), s.space()) }); closed != nil {
		return closed
	}
	return err
}

type verdict int

const (
	skip verdict = iota
	serve
	parked
)

// admit decides what becomes of a read that has returned.
func (c *Conn) admit(s *slot, err error) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.readers, s)
	switch {
	case err == nil && s.header().Opcode == opInterrupt:
		c.interrupt(s)
	case err == nil:
		s.kind = kindOf(s.request())
		c.busy[s.header().Unique] = s
		if !c.gate.enter(s) {
			s.setStage(stageParked)
			return parked
		}
		// The kernel waits for no FORGET, and could send them faster than threads can serve them.
		if len(c.readers) == 0 && s.kind != forget {
			c.workers.Go(c.readAndServe)
		}
		return serve
	case !errors.Is(err, syscall.EINTR) && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.ENOENT):
		c.end(err)
	}
	s.clear()
	return skip
}

// end interrupts all requests, since nobody waits for them any more.
func (c *Conn) end(cause error) {
	if !c.ended && !errors.Is(cause, syscall.ENODEV) {
		c.log.Error("cannot read the kernel's requests", zap.Error(cause))
	}
	c.ended = true
	for _, s := range c.busy {
		s.interrupt()
	}
}

// interrupt passes on the INTERRUPT in a slot.
func (c *Conn) interrupt(s *slot) {
	if target := c.busy[as[gofuse.InterruptIn](s.request()).Unique]; target != nil {
		target.interrupt()
	} else {
		// Another reader may be about to admit it. If so, this makes the kernel ask again.
		c.Send(failure(s.header().Unique, gofuse.EAGAIN))
	}
}

// Interrupted returns a channel that is closed at the first signal which the caller of a request gets.
// It is nil once the request has been answered.
func (c *Conn) Interrupted(unique uint64) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.busy[unique]; s != nil {
		return s.interruption()
	}
	return nil
}
