package objects

import (
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestUnfinishedParityIsNotTakenForZeros(t *testing.T) {
	c := New(Config{Timeout: time.Second})
	defer c.Close()
	// No server is asked, since the other object of data is empty.
	f := File{Inode: &wire.Inode{Ino: 2, Groups: []uint32{1, 2}, Ends: []int64{100, 0}, Parity: &wire.Parity{Groups: []uint32{3}}}}
	expect.Error(t, "deriving the first object", c.Derive(t.Context(), f, 0, 0, make([]byte, 100)), ErrUnreadable)
	expect.Equal(t, "how far it is sure to have zeros", c.SkipHoles(t.Context(), f, 0, 0), 0)
}
