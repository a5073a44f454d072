package lists

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
)

// withReadAhead starts a read of 20 bytes that waits for the file's gate. The test gets the header
// that asks for its outcome.
func withReadAhead(t *testing.T, failure error, test func(c caller, collect header)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCaller(t, maxCost)
		c.file.gate, c.file.failure = make(chan struct{}), failure
		h := header{Op: Read, Flags: flagRun | flagAhead, Bytes: 20, TotalRuns: 1, Pieces: 2}
		h.Token, h.Flags = c.send(h, run{stride: 995, length: 10, count: 2}).Token, flagRun
		test(c, h)
		synctest.Wait()
		expect.Equal(t, "the memory in use", c.Memory(), 0)
	})
}

func TestReadAheadGivesItsOutcomeLater(t *testing.T) {
	for failure, want := range map[error]string{nil: `0 1000 15 "fffffffffffffff"`, syscall.EIO: `5 0 0 ""`} {
		withReadAhead(t, failure, func(c caller, collect header) {
			dest := make([]byte, 20)
			_, err := c.Pull(collect.Token, c.from.UID, dest)
			expect.Error(t, "a pull before the read has ended", err, syscall.ENODATA)
			time.AfterFunc(time.Minute, func() { close(c.file.gate) })
			answer := c.send(collect)
			n, _ := c.Pull(collect.Token, c.from.UID, dest)
			expect.Equal(t, "the outcome", fmt.Sprintf("%d %d %d %q", answer.Error, answer.FileSize, answer.Bytes, dest[:n]), want)
		})
	}
}

func TestReadAheadEndsWithItsCallerOrItsFile(t *testing.T) {
	withReadAhead(t, nil, func(c caller, collect header) {
		killed, kill := context.WithCancel(context.Background())
		time.AfterFunc(time.Second, kill)
		c.sendFrame(killed, frameOf(collect))
	})
	withReadAhead(t, nil, func(c caller, _ header) {
		c.Release(c.from.Handle)
		expect.Equal(t, "the memory in use as the release returns", c.Memory(), 0)
	})
}

func TestAnotherUserCannotEndAReadAhead(t *testing.T) {
	withReadAhead(t, nil, func(c caller, collect header) {
		other := c
		other.from.UID++
		killed, kill := context.WithCancel(context.Background())
		kill()
		expect.Equal(t, "the other's flags", other.sendFrame(killed, frameOf(collect)).Flags, flagDeclined)
		synctest.Wait()
		close(c.file.gate)
		expect.Equal(t, "the bytes for its own user", c.send(collect).Bytes, 15)
		c.Release(c.from.Handle)
	})
}

func TestReadAheadNeverWaitsForMemory(t *testing.T) {
	withReadAhead(t, nil, func(c caller, _ header) {
		began, h := time.Now(), largestWrite
		h.Flags = flagAhead
		expect.Equal(t, "the error for a write", c.send(h).Error, uint32(syscall.EINVAL))
		h.Op = Read
		expect.Equal(t, "the flags for a read", c.send(h).Flags, flagDeclined)
		expect.Equal(t, "the wait", time.Since(began), 0)
		c.Release(c.from.Handle)
	})
}
