package buffer

import (
	"runtime"
	"sync"
	"testing"
	"weak"
)

func TestEverySizeGetsTheSmallestClassThatHoldsIt(t *testing.T) {
	class := 0
	for n := range largest + 1 {
		if n > sizeOf(class) {
			class++
		}
		if got := classOf(n); got != class {
			t.Fatalf("classOf(%d) = %d, want %d", n, got, class)
		}
	}
	if sizeOf(class) != largest {
		t.Errorf("the last class holds %d bytes, want %d", sizeOf(class), largest)
	}
}

func TestLengthSurvivesReslicingByAnEarlierUser(t *testing.T) {
	for _, n := range []int{0, 1, smallest, smallest + 1, 1 << 20, 1<<20 + 1, largest, largest + 1} {
		for range 3 {
			b := Get(n)
			if len(b.Bytes) != n || cap(b.Bytes) > max(smallest, n+n/4) {
				t.Fatalf("Get(%d) has length %d and capacity %d", n, len(b.Bytes), cap(b.Bytes))
			}
			b.Bytes = b.Bytes[n:]
			b.Free()
		}
	}
}

func TestSecondFreePanics(t *testing.T) {
	b := Get(1)
	b.Free()
	defer func() {
		if recover() == nil {
			t.Error("a buffer went into the pool twice")
		}
	}()
	b.Free()
}

func TestALargeBufferIsReusedByAnyGoroutineUntilItIsCollected(t *testing.T) {
	b := Get(1 << 20)
	var freer sync.WaitGroup
	freer.Go(b.Free)
	freer.Wait()
	if Get(1<<20) != b {
		t.Error("the buffer was not reused")
	}
	gone := weak.Make(b)
	b.Free()
	if runtime.GC(); gone.Value() != nil {
		t.Error("a free buffer outlived a collection")
	}
}
