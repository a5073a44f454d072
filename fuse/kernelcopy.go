package fuse

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

// replyLag is how long a reply is given to take effect, and a request to arrive.
const replyLag = 100 * time.Millisecond

// keyAttrs are the attributes that the kernel acts on even when it has discarded
// the reply that would have renewed them.
type keyAttrs struct {
	size           int64
	mode, uid, gid uint32
}

func keyAttrsOf(attr engine.Attr) keyAttrs {
	f := keyAttrs{mode: attr.Mode, uid: attr.UID, gid: attr.GID}
	if attr.Type() == syscall.S_IFREG {
		f.size = attr.Size
	}
	return f
}

// A kernelCopy tracks the kernel's copy of some attributes of an inode. The kernel doesn't
// say whether it took a reply, so that has to be worked out. It takes one when the calling
// thread next runs, unless an invalidation has come since that thread began to ask.
type kernelCopy[F comparable] struct {
	value F
	known bool
	// The reply with the value is on its way to thread, unless sentAt is zero.
	thread uint32
	sentAt time.Time
	// unconfirmed is set if the request arrived so soon after an invalidation that it may
	// have begun before it. Then the next reply has to repeat the value.
	unconfirmed, repeated bool
	invalidatedAt         time.Time
}

// firstCopy returns the copy in an inode that the kernel is about to make from this value.
func firstCopy[F comparable](value F) kernelCopy[F] { return kernelCopy[F]{value: value, known: true} }

// heardFrom notes a request. Its thread is done with any earlier reply.
func (c *kernelCopy[F]) heardFrom(thread uint32) {
	if thread == c.thread {
		c.sentAt = time.Time{}
	}
}

// tell notes that the reply to a request has this value.
func (c *kernelCopy[F]) tell(r request, told F, now time.Time) {
	c.heardFrom(r.thread)
	differs := !c.known || told != c.value
	switch overtaken := !r.arrived.After(c.invalidatedAt); {
	case r.forced:
		*c = kernelCopy[F]{value: told, known: true, invalidatedAt: c.invalidatedAt}
	case overtaken && differs:
		c.known = false
	case !overtaken && (differs || c.unconfirmed):
		c.value, c.known, c.thread, c.sentAt, c.repeated = told, true, r.thread, now, !differs
		c.unconfirmed = differs && r.arrived.Sub(c.invalidatedAt) < replyLag
	}
}

// invalidated notes an invalidation that was sent between the two times.
func (c *kernelCopy[F]) invalidated(before, now time.Time) {
	if c.unconfirmed || !c.arrived(before) {
		c.known = false
	}
	c.invalidatedAt = now
}

func (c *kernelCopy[F]) arrived(now time.Time) bool { return now.Sub(c.sentAt) > replyLag }

// likely reports whether the kernel has had a reply with the value. It has taken
// that reply, unless an invalidation overtook the request.
func (c *kernelCopy[F]) likely(now time.Time) bool {
	return c.known && (c.repeated || c.arrived(now))
}

// sure reports whether the kernel certainly has the value.
func (c *kernelCopy[F]) sure(now time.Time) bool { return c.known && !c.unconfirmed && c.arrived(now) }

// pendingReplies tracks the replies with cacheable attributes, or with pages, that the kernel
// may not have taken yet.
type pendingReplies struct {
	// The last reply went to thread. One to any other may be on its way until othersUntil.
	thread             uint32
	until, othersUntil time.Time
}

func (p *pendingReplies) add(thread uint32, now time.Time) {
	if thread != p.thread && p.until.After(p.othersUntil) {
		p.othersUntil = p.until
	}
	p.thread, p.until = thread, now.Add(lateStart)
}

// besides reports whether any reply may be pending. One to this thread is not, since the
// thread has gone on to a later request.
func (p *pendingReplies) besides(thread uint32, now time.Time) bool {
	// A thread from outside the mount's pid namespace has the number 0.
	if thread == p.thread && thread != 0 {
		p.until = time.Time{}
	}
	return now.Before(p.until) || now.Before(p.othersUntil)
}
