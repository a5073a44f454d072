// Package intents keeps the changes that a client has answered by itself under a delegation,
// and sends them to the metadata server in order. It also has what such a change needs: inode
// numbers, and a prediction of what the server will make of it.
//
// It does not know which changes may be logged. The engine decides that by its leases, and keeps
// each lease until the intents that rest on it are durable.
package intents

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// A change waits for room when the log has this many intents or bytes. They bound what a crash
	// can cost, and what the server has to keep room for.
	maxIntents, maxBytes = 4096, wire.MaxLogBytes
	// The log is sent unasked once it has this many intents or bytes, or has waited for sendAfter.
	sendIntents, sendBytes = 256, maxMessage / 2
	sendAfter              = 100 * time.Millisecond
	// maxMessage bounds a request together with its reply, of which each inode takes about inodeBytes.
	maxMessage, inodeBytes = wire.MaxHeader / 2, 256
)

// A Server is the session with the metadata server, as [session.Client] keeps it.
type Server interface {
	Current() *session.Session
	// ApplyIntents lets go of the mutex, and loses the session if the server has ended it.
	ApplyIntents(ctx context.Context, s *session.Session, req *wire.ApplyIntentsRequest, deadline time.Time) (*wire.ApplyIntentsReply, error)
}

// A Cache has the client's inodes. It is called with the mutex, and never lets go of it.
type Cache interface {
	// Pin is called when an inode gets its first intent, and Unpin when its last is durable or lost.
	Pin(ino uint64)
	Unpin(ino uint64)
	// Predict says what the intents will make of an inode. It is called with nil once the last
	// intent that came with a prediction is durable or lost.
	Predict(ino uint64, n *wire.Inode)
	// LoseContent is called if an intent that made or wrote the inode may be lost.
	LoseContent(ino uint64)
	// Show takes what the server has made of an inode's intents so far. That may end the session.
	Show(*wire.View)
}

// An Entry is an intent in the log. The monitor's mutex guards it.
type Entry struct {
	intent *wire.Intent
	inos   []uint64
	bytes  int
	// unawaited is set if no call waits for the intent, so that only a sync can tell of its loss.
	unawaited bool
	// held is set while the intent must not be sent.
	held          bool
	durable, lost bool
	waiters       int
	// news wakes those when the entry leaves the log, or when one of them should send.
	news monitor.Signal
}

func (e *Entry) left() bool { return e.durable || e.lost }

type name struct {
	dir   uint64
	entry string
}

// A Log is one client's intents that are not known to be durable. The monitor's mutex guards it.
// One message is under way at a time, and is sent by or for the callers who wait for it.
type Log struct {
	Numbers    Numbers
	Placements Placements
	Failures   Failures
	Syncs      Syncs

	mon    *monitor.Monitor
	server Server
	cache  Cache

	queue   []*Entry
	applied uint64 // the number of the intent before queue[0]
	bytes   int
	// unawaited counts the entries for which no call waits.
	unawaited int
	// The last entry of each inode and name that has any, and the last with a prediction.
	inodes, predicted map[uint64]*Entry
	names             map[name]*Entry
	// waitingSince is when the oldest intent was made that no message has taken yet.
	waitingSince time.Time

	// waiters is the sum of those of the entries.
	waiters int
	pause   pause

	sending, pushing bool
}

// NewLog returns an empty log.
func NewLog(mon *monitor.Monitor, server Server, cache Cache) *Log {
	return &Log{mon: mon, server: server, cache: cache, inodes: map[uint64]*Entry{}, predicted: map[uint64]*Entry{}, names: map[name]*Entry{}}
}

// Append adds a change that no call will wait for, and has the cache show it.
func (l *Log) Append(p *Prediction) *Entry {
	e := l.AppendUntilClose(p)
	e.unawaited = true
	l.countUnawaited(1)
	return e
}

// AppendUntilClose is Append for the create of a file whose close will wait for it.
func (l *Log) AppendUntilClose(p *Prediction) *Entry {
	e := l.add(p.Intent, p.Inodes...)
	for _, n := range p.Inodes {
		l.predicted[n.Ino] = e
		l.cache.Predict(n.Ino, n)
	}
	return e
}

// Commit sends a commit of n behind the intents so far, and returns once it is durable. If the
// wait fails, the commit stays in the log. A zero deadline means none.
func (l *Log) Commit(ctx context.Context, req *wire.CommitRequest, n *wire.Inode, deadline time.Time) error {
	e := l.add(&wire.Intent{Time: time.Now().UnixNano(), Change: &wire.Intent_Commit{Commit: req}}, n)
	err := l.awaitExit(ctx, e, deadline)
	if e.lost {
		return session.ErrEvicted
	}
	return err
}

// add takes an intent that changes those inodes, and that must not be changed any more.
func (l *Log) add(intent *wire.Intent, inodes ...*wire.Inode) *Entry {
	e := &Entry{intent: intent, bytes: len(intent.GetCommit().GetData())}
	for _, n := range inodes {
		if l.inodes[n.Ino] == nil {
			l.cache.Pin(n.Ino)
		}
		l.inodes[n.Ino], e.inos = e, append(e.inos, n.Ino)
		// An object has a group, an end and a size on disk, of up to 23 bytes together.
		e.bytes += inodeBytes + len(n.Target) + 24*(len(n.Groups)+len(n.Layout.GetStrips())+len(n.Layout.GetServers())+len(n.Cuts))
	}
	for _, each := range intent.Names() {
		l.names[name{each.Dir, string(each.Name)}] = e
		e.bytes += len(each.Name)
	}
	l.queue, l.bytes = append(l.queue, e), l.bytes+e.bytes
	if l.waitingSince.IsZero() {
		l.waitingSince = time.Now()
	}
	if l.worthSending() {
		l.push()
	}
	return e
}

// Hold keeps an entry that has just been appended, and all after it, from being sent until
// release is called.
func (l *Log) Hold(e *Entry) (release func()) {
	e.held = true
	return func() {
		e.held = false
		l.wakeSender()
	}
}

// Pending reports whether the inode has intents.
func (l *Log) Pending(ino uint64) bool { return l.inodes[ino] != nil }

// Changing reports whether an intent changes that name.
func (l *Log) Changing(dir uint64, entry string) bool { return l.names[name{dir, entry}] != nil }

// AwaitRoom returns once the log may grow.
func (l *Log) AwaitRoom(ctx context.Context) error {
	for len(l.queue) >= maxIntents || l.bytes >= maxBytes {
		if err := l.awaitExit(ctx, l.queue[0], l.mon.Deadline()); err != nil {
			return err
		}
	}
	return nil
}

// Flush returns once all intents so far have left the log. It fails with ErrLost if that was by the
// loss of a change which had returned. A zero deadline means none.
func (l *Log) Flush(ctx context.Context, deadline time.Time) error {
	if len(l.queue) == 0 {
		return nil
	}
	last, failures := l.queue[len(l.queue)-1], l.Failures.count
	err := l.awaitExit(ctx, last, deadline)
	if last.lost && l.Failures.count > failures {
		return ErrLost
	}
	return err
}

// Sync returns once all changes so far are durable, and else reports the failures that c has not seen.
func (l *Log) Sync(ctx context.Context, c Cursor, deadline time.Time) error {
	if len(l.queue) > 0 {
		if err := l.awaitExit(ctx, l.queue[len(l.queue)-1], deadline); err != nil {
			return err
		}
	}
	if err := l.Syncs.await(ctx, l.mon, deadline); err != nil {
		return err
	}
	return l.Failures.Report(c)
}

// AwaitInode returns once the server can be asked about the inode, because its intents are durable
// or lost. A zero deadline means none.
func (l *Log) AwaitInode(ctx context.Context, ino uint64, deadline time.Time) error {
	return l.awaitExit(ctx, l.inodes[ino], deadline)
}

// AwaitName is AwaitInode for an entry of a folder.
func (l *Log) AwaitName(ctx context.Context, dir uint64, entry string, deadline time.Time) error {
	return l.awaitExit(ctx, l.names[name{dir, entry}], deadline)
}

// settle takes the first entries, which are durable, out of the log.
func (l *Log) settle(count int) {
	for _, e := range l.queue[:count] {
		e.durable, l.bytes, l.waiters = true, l.bytes-e.bytes, l.waiters-e.waiters
		if e.news.Fire(); e.unawaited {
			l.countUnawaited(-1)
		}
		for _, ino := range e.inos {
			l.release(e, ino)
		}
		for _, each := range e.intent.Names() {
			if key := (name{each.Dir, string(each.Name)}); l.names[key] == e {
				delete(l.names, key)
			}
		}
	}
	l.queue, l.applied = slices.Delete(l.queue, 0, count), l.applied+uint64(count)
}

// release lets go of one of the inodes of an entry that leaves the log.
func (l *Log) release(e *Entry, ino uint64) {
	if l.predicted[ino] == e {
		delete(l.predicted, ino)
		l.cache.Predict(ino, nil)
	}
	if l.inodes[ino] == e {
		delete(l.inodes, ino)
		l.cache.Unpin(ino)
	}
}

// Lose empties the log when its session has ended. Some of the first intents may have been applied.
func (l *Log) Lose() {
	if l.unawaited > 0 {
		l.Failures.Add(ErrLost)
		l.countUnawaited(-l.unawaited)
	}
	for _, e := range l.queue {
		e.lost = true
		e.news.Fire()
		if e.intent.GetCreate() != nil || e.intent.GetCommit() != nil {
			l.cache.LoseContent(e.inos[0])
		}
		for _, ino := range e.inos {
			l.release(e, ino)
		}
	}
	clear(l.names)
	l.queue, l.applied, l.bytes, l.waitingSince, l.sending = nil, 0, 0, time.Time{}, false
	l.Numbers, l.Placements, l.waiters, l.pause = Numbers{}, Placements{}, 0, pause{}
}

// Watch has changed called when Unsaved or the Failures may have changed.
func (l *Log) Watch(changed func()) { l.Failures.Changed, l.Syncs.changed = changed, changed }

// Unsaved reports whether any change that has returned would be lost with this client, unbeknown to its file.
func (l *Log) Unsaved() bool { return l.unawaited > 0 || len(l.Syncs.running) > 0 }

// Idle reports whether there is nothing to send or to sync.
func (l *Log) Idle() bool { return len(l.queue) == 0 && !l.Unsaved() }

func (l *Log) countUnawaited(more int) {
	if l.unawaited += more; l.unawaited == 0 || l.unawaited == more {
		notify(l.Failures.Changed)
	}
}
