package owners

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Borrowed is an index of the files whose objects are named after another inode,
// as they are after a migration or a restore. It is safe for concurrent use.
//
// It must be told of every change from the server's start. What was stored before
// comes from one scan, which runs when somebody first needs it. The scan replaces no
// entry, so nothing falls between the two. It may add one that is out of date, so an
// entry only says where to look.
type Borrowed struct {
	want         func()
	wanted, done chan struct{}

	mu    sync.Mutex
	files map[uint64]uint64 // inodes, by the name of their objects
	state Coverage
}

// Coverage says what it means that a name is not in the index.
type Coverage int

const (
	// Unscanned means nothing. Wait for the scan.
	Unscanned Coverage = iota
	// Partial means nothing either, since some inode could not be read.
	Partial
	// Complete means that no file with objects has borrowed the name.
	Complete
)

// NewBorrowed returns an empty index, whose Build must be run.
func NewBorrowed() *Borrowed {
	b := &Borrowed{wanted: make(chan struct{}), done: make(chan struct{}), files: map[uint64]uint64{}}
	b.want = sync.OnceFunc(func() { close(b.wanted) })
	return b
}

// A Scan visits the stored files that may have objects, as they are at one moment
// after the call. It reports whether it could read every inode.
type Scan func(ctx context.Context, visit func(*wire.Inode) error) (all bool, err error)

// Build runs the scan once somebody waits for it, and again if the store could not finish it.
func (b *Borrowed) Build(ctx context.Context, scan Scan) {
	select {
	case <-b.wanted:
	case <-ctx.Done():
		return
	}
	note := func(n *wire.Inode) error {
		if borrows(n) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if _, newer := b.files[n.ObjectsOf]; !newer {
				b.files[n.ObjectsOf] = n.Ino
			}
		}
		return nil
	}
	var all bool
	err := rpc.Retry(ctx, time.Time{}, func() (err error) {
		all, err = scan(ctx, note)
		return err
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state = Partial; all && err == nil {
		b.state = Complete
	}
	close(b.done)
}

// Scanned starts the scan, and returns a channel that is closed after it.
func (b *Borrowed) Scanned() <-chan struct{} {
	b.want()
	return b.done
}

func borrows(n *wire.Inode) bool { return wire.InodeOfName(n.ObjectIno()) != n.Ino }

// Changed takes note of a file that may have objects.
func (b *Borrowed) Changed(n *wire.Inode) {
	if borrows(n) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.files[n.ObjectsOf] = n.Ino
	}
}

// Deleted forgets a file.
func (b *Borrowed) Deleted(n *wire.Inode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.files, n.ObjectIno())
}

// Candidates returns the inodes whose objects may have that name.
func (b *Borrowed) Candidates(name uint64) ([]uint64, Coverage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ino, ok := b.files[name]; ok {
		return []uint64{ino, wire.InodeOfName(name)}, b.state
	}
	return []uint64{wire.InodeOfName(name)}, b.state
}
