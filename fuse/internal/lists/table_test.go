package lists

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
)

var largestWrite = header{Op: Write, Bytes: maxBytes, TotalRuns: maxRuns, Pieces: maxPieces}

// stall starts a read that has the largest cost, and waits for the file's gate.
func (c caller) stall() {
	go c.send(header{Op: Read, Flags: flagRun, Bytes: maxBytes, TotalRuns: maxRuns, Pieces: maxPieces}, run{length: maxBytes, count: 1, offset: 5000})
	synctest.Wait()
}

func TestAbandonedTransferGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCaller(t, maxCost), time.Now()
		abandoned := c.send(largestWrite)
		expect.Equal(t, "the next transfer's error", c.send(largestWrite).Error, 0)
		expect.Equal(t, "its wait", time.Since(began), staleAfter)
		expect.Equal(t, "the memory in use", c.Memory(), maxCost)

		expect.Error(t, "a late push", c.Push(abandoned.Token, c.from.UID, []byte("late")), syscall.ENODATA)
		late := header{Op: Write, Flags: flagRun, Token: abandoned.Token, Bytes: 4, TotalRuns: 1, Pieces: 1}
		expect.Equal(t, "the flags for a late frame", c.send(late, run{length: 4, count: 1}).Flags, flagDeclined)
	})
}

// Bytes travel through the node, so they don't keep their file open.
func TestTransferEndsWithItsFileWhileItsBytesAreCarried(t *testing.T) {
	c := newCaller(t, maxCost)
	carried := c.table.enter(c.send(largestWrite).Token, c.from.UID)
	c.Release(c.from.Handle)
	expect.Equal(t, "the memory in use meanwhile", c.Memory(), maxCost)
	c.table.leave(carried, false)
	expect.Equal(t, "the memory in use", c.Memory(), 0)
}

// The engine's memory grows with the pieces of a list, however few its bytes and runs are.
func TestSmallPiecesCountAgainstTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCaller(t, maxCost)
		c.file.gate = make(chan struct{})
		defer close(c.file.gate)
		dust := header{Op: Read, Flags: flagRun, Bytes: maxPieces, TotalRuns: 1, Pieces: maxPieces}
		go c.send(dust, run{offset: 5000, stride: 2, length: 1, count: maxPieces})
		synctest.Wait()
		dust.Flags = 0
		expect.Equal(t, "the flags for a second such list", c.send(dust).Flags, flagDeclined)
	})
}

func TestWaitForMemoryEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCaller(t, maxCost), time.Now()
		c.file.gate = make(chan struct{})
		c.stall()
		expect.Equal(t, "the flags beside a stalled read", c.send(largestWrite).Flags, flagDeclined)
		expect.Equal(t, "the wait", time.Since(began), patience)

		killed, kill := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, kill)
		expect.Equal(t, "a killed caller's token", c.sendFrame(killed, frameOf(largestWrite)).Token, 0)
		time.AfterFunc(time.Millisecond, func() { close(c.file.gate) })
		expect.Equal(t, "the error once the read has ended", c.send(largestWrite).Error, 0)
		expect.Equal(t, "all the waits", time.Since(began), patience+2*time.Millisecond)
	})
}

func TestEachUserHasAShareOfTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCaller(t, 2*maxCost)
		c.file.gate = make(chan struct{})
		defer close(c.file.gate)
		for _, uid := range []uint32{1, 1, 2, 3, 4, 5} {
			before := c.Memory()
			c.from.UID = uid
			c.stall()
			expect.Equal(t, "the memory that one more transfer took", c.Memory()-before, maxCost)
			if uid == 2 {
				expect.Equal(t, "the flags for a second one past the budget", c.send(largestWrite).Flags, flagDeclined)
			}
		}
		c.from.UID = 6
		expect.Equal(t, "the flags past the reserve", c.send(largestWrite).Flags, flagDeclined)
	})
}

func TestAUsersTransfersTakeTurnsForAsLongAsTheyMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCaller(t, maxCost)
		var order []int
		var all sync.WaitGroup
		for i := range 10 {
			all.Go(func() {
				c := c
				c.from.Handle = uint64(i)
				expect.Equal(t, "the flags", c.send(largestWrite).Flags, 0)
				time.Sleep(time.Second)
				order = append(order, i)
				c.Release(c.from.Handle)
			})
			synctest.Wait()
		}
		all.Wait()
		expect.Equal(t, "the order", fmt.Sprint(order), "[0 1 2 3 4 5 6 7 8 9]")
	})
}
