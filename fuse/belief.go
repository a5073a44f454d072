package fuse

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

// replyLag is how long a reply is given to take effect, and a request to arrive.
const replyLag = 100 * time.Millisecond

// facts are the attributes that the kernel acts on even when it has discarded
// the reply that would have renewed them.
type facts struct {
	size           int64
	mode, uid, gid uint32
}

func factsOf(attr engine.Attr) facts {
	f := facts{mode: attr.Mode, uid: attr.UID, gid: attr.GID}
	if attr.Type() == syscall.S_IFREG {
		f.size = attr.Size
	}
	return f
}

// A belief follows some facts that the kernel has of an inode. The kernel doesn't
// say whether it took a reply. It takes one when the calling thread next runs,
// unless there has been a notice since that thread began to ask.
type belief[F comparable] struct {
	facts F
	known bool
	// The reply with the facts is on its way to thread, unless sentAt is zero.
	thread uint32
	sentAt time.Time
	// doubted is set if its request came so soon after a notice that it may be older.
	// Then the next reply has to repeat it.
	doubted, repeated bool
	noticedAt         time.Time
}

// certainOf returns the belief about an inode that the kernel makes from these facts.
func certainOf[F comparable](facts F) belief[F] { return belief[F]{facts: facts, known: true} }

// heardFrom notes a request. Its thread is done with any earlier reply.
func (b *belief[F]) heardFrom(thread uint32) {
	if thread == b.thread {
		b.sentAt = time.Time{}
	}
}

// tell notes a reply.
func (b *belief[F]) tell(r request, told F, now time.Time) {
	b.heardFrom(r.thread)
	news := !b.known || told != b.facts
	switch overtaken := !r.arrived.After(b.noticedAt); {
	case r.forced:
		*b = belief[F]{facts: told, known: true, noticedAt: b.noticedAt}
	case overtaken && news:
		b.known = false
	case !overtaken && (news || b.doubted):
		b.facts, b.known, b.thread, b.sentAt, b.repeated = told, true, r.thread, now, !news
		b.doubted = news && r.arrived.Sub(b.noticedAt) < replyLag
	}
}

// noticed notes a notice that was sent between the two times.
func (b *belief[F]) noticed(before, now time.Time) {
	if b.doubted || !b.arrived(before) {
		b.known = false
	}
	b.noticedAt = now
}

func (b *belief[F]) arrived(now time.Time) bool { return now.Sub(b.sentAt) > replyLag }

// likely reports whether the kernel has had a reply with the facts, which it
// has taken unless the doubt about it was right.
func (b *belief[F]) likely(now time.Time) bool {
	return b.known && (b.repeated || b.arrived(now))
}

// sure reports whether the kernel has the facts.
func (b *belief[F]) sure(now time.Time) bool { return b.known && !b.doubted && b.arrived(now) }

// underWay follows the replies with attributes to cache that the kernel may not
// have taken yet.
type underWay struct {
	// The last reply went to thread. One to any other may be on its way until othersUntil.
	thread             uint32
	until, othersUntil time.Time
}

func (u *underWay) add(thread uint32, now time.Time) {
	if thread != u.thread && u.until.After(u.othersUntil) {
		u.othersUntil = u.until
	}
	u.thread, u.until = thread, now.Add(lateStart)
}

// besides reports whether there is one, given that a thread is in a later request.
func (u *underWay) besides(thread uint32, now time.Time) bool {
	// A thread from outside the mount's pid namespace has the number 0.
	if thread == u.thread && thread != 0 {
		u.until = time.Time{}
	}
	return now.Before(u.until) || now.Before(u.othersUntil)
}
