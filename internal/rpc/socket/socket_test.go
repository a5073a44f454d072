package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bothWays runs a test on two ends of a connection, with no, few and many threads to block.
func bothWays(t *testing.T, test func(t *testing.T, near, far *Conn)) {
	for name, allowed := range map[string]int{"poller": 0, "threads": 2, "lingering": 2 * spareThreads} {
		t.Run(name, func(t *testing.T) {
			AllowThreads(allowed)
			l := must(net.Listen("tcp", "127.0.0.1:0"))
			defer l.Close()
			near := must(Adopt(must(net.Dial("tcp", l.Addr().String())).(*net.TCPConn)))
			far := must(Adopt(must(l.Accept()).(*net.TCPConn)))
			test(t, near, far)
			near.Close()
			far.Close()
			if left := threads.Swap(0); int(left) != allowed {
				t.Errorf("%d of %d threads were given back", left, allowed)
			}
		})
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(b))
	return b
}

func TestEchoOfEverySize(t *testing.T) {
	bothWays(t, func(t *testing.T, near, far *Conn) {
		for _, size := range []int{1, 4096, 5000, 20 << 20} {
			sent, got := noise(size), make([]byte, size)
			var echo sync.WaitGroup
			echo.Go(func() {
				b := make([]byte, size)
				must(io.ReadFull(far, b))
				if size == 5000 {
					time.Sleep(2 * maxLinger) // so that the reader gives up its thread
				}
				must(far.Write(b))
			})
			must(near.WriteVector(slices.Collect(slices.Chunk(sent, 3000))))
			for rest := slices.Collect(slices.Chunk(got, 1000)); len(rest) > 0; {
				rest = Advance(rest, must(near.ReadVector(rest)))
			}
			if echo.Wait(); !bytes.Equal(got, sent) {
				t.Errorf("%d bytes came back changed", size)
			}
		}
	})
}

func TestWaitsEnd(t *testing.T) {
	waits := map[string]func(*Conn) (int, error){
		"read":  func(c *Conn) (int, error) { return c.Read(make([]byte, 1)) },
		"write": func(c *Conn) (int, error) { return c.Write(make([]byte, 64<<20)) },
	}
	for name, wait := range waits {
		for _, after := range []time.Duration{maxBlock / 5, 4 * maxBlock, 2 * maxLinger} {
			bothWays(t, func(t *testing.T, near, far *Conn) {
				_ = near.SetDeadline(time.Now().Add(after))
				if _, err := wait(near); !errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("a %s past its deadline gave %v", name, err)
				}
				_ = near.SetDeadline(time.Time{})
				time.AfterFunc(after, func() { near.Close() })
				if _, err := wait(near); !errors.Is(err, net.ErrClosed) {
					t.Errorf("a %s at Close gave %v", name, err)
				}
				if _, err := io.Copy(io.Discard, far); err != nil {
					t.Errorf("the other end got %v, not the end of the stream", err)
				}
			})
		}
	}
}

func TestSendFilePadsWhatIsMissing(t *testing.T) {
	content, path := noise(16<<20), filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	bothWays(t, func(t *testing.T, near, far *Conn) {
		file := must(os.Open(path))
		defer file.Close()
		var sender sync.WaitGroup
		sender.Go(func() {
			defer far.Close()
			if err := far.SendFile([]byte("head"), file, []Extent{{7, 100}, {4096, 16 << 20}, {0, 1}}); err != nil {
				t.Error(err)
			}
		})
		want := slices.Concat([]byte("head"), content[7:107], content[4096:], make([]byte, 4096), content[:1])
		if got := must(io.ReadAll(near)); !bytes.Equal(got, want) {
			t.Errorf("got %d bytes that are not the %d wanted", len(got), len(want))
		}
		sender.Wait()
	})
}

// A reset may come between the read that finds nothing and the wait.
func TestResetBeforeTheFirstWait(t *testing.T) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	near := must(Adopt(must(net.Dial("tcp", l.Addr().String())).(*net.TCPConn)))
	defer near.Close()
	far := must(l.Accept()).(*net.TCPConn)
	if err := errors.Join(far.SetLinger(0), far.Close()); err != nil {
		t.Fatal(err)
	}
	time.Sleep(maxBlock) // in which Go's poller hears of it
	_ = near.SetDeadline(time.Now().Add(5 * time.Second))
	if err := near.await(unix.EPOLLIN); err != nil {
		t.Errorf("the wait missed the reset: %v", err)
	}
}

// If a new Go put a blocking descriptor in its poller, or made it nonblocking, each message would
// wake the poller again and this package would gain nothing.
func TestAnAdoptedSocketStaysOutOfThePoller(t *testing.T) {
	bothWays(t, func(t *testing.T, near, _ *Conn) {
		if err := near.file.SetDeadline(time.Now()); !errors.Is(err, os.ErrNoDeadline) {
			t.Errorf("setting a deadline gave %v, as it does for a file in the poller", err)
		}
		err := near.raw.Control(func(fd uintptr) {
			if must(unix.FcntlInt(fd, unix.F_GETFL, 0))&unix.O_NONBLOCK != 0 {
				t.Error("the socket is nonblocking")
			}
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestADelayIsReportedOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, near, far *Conn) {
		// Only the report can end this read.
		reports := 0
		near.OnDelay(func() {
			reports++
			must(far.Write([]byte{1}))
		})
		must(near.Read(make([]byte, 1)))
		// None of these reads has to wait, but together they take long.
		must(far.Write(make([]byte, 4)))
		near.OnDelay(func() { reports++ })
		for range 4 {
			must(near.Read(make([]byte, 1)))
			time.Sleep(maxBlock)
		}
		if reports != 2 {
			t.Errorf("two delays were reported %d times", reports)
		}
	})
}
