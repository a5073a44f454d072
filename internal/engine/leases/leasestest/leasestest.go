// Package leasestest gives the tests of the parts that build on package leases a manager with no
// server behind it, on a fake clock.
package leasestest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// A Client has one session, which is always valid, and a list of the calls that a test has seen.
// The monitor's mutex guards it.
type Client struct {
	Monitor *monitor.Monitor
	Leases  *leases.Manager

	session *session.Session
	seq     uint64
	calls   []string
}

// Run calls test with the mutex held.
func Run(t *testing.T, test func(*testing.T, *Client)) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{Monitor: monitor.New(time.Minute), session: &session.Session{ID: 1}}
		c.Leases = leases.NewManager(c.Monitor, leases.Config{Server: c, Log: zap.NewNop(), Failures: new(logonce.Set[string])})
		defer c.Monitor.Join()
		defer c.Monitor.Stop()
		c.Monitor.Lock()
		defer c.Monitor.Unlock()
		test(t, c)
	})
}

// Init readies an inode that has nothing cached under its lease.
func (c *Client) Init(in *leases.Inode, ino uint64) { c.Leases.Init(in, ino, emptyOwner{}) }

// View returns a view whose grant is newer than all so far.
func (c *Client) View(in *wire.Inode, lease wire.Lease) *wire.View {
	c.seq++
	return &wire.View{Inode: in, Lease: lease, Seq: c.seq}
}

// Pass lets go of the mutex for that long, and then until all other goroutines have to wait.
func (c *Client) Pass(d time.Duration) {
	c.Monitor.Unlocked(func() {
		time.Sleep(d)
		synctest.Wait()
	})
}

// Note adds to the list of calls.
func (c *Client) Note(format string, args ...any) {
	c.calls = append(c.calls, fmt.Sprintf(format, args...))
}

// WantCalls checks the list, and empties it.
func (c *Client) WantCalls(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(c.calls, ", "); got != want {
		t.Errorf("the calls were %q, want %q", got, want)
	}
	c.calls = nil
}

// These make a Client a [leases.Server].
func (c *Client) Await(context.Context) (*session.Session, error) { return c.session, nil }
func (c *Client) Current() *session.Session                       { return c.session }
func (c *Client) Base() uint64                                    { return 0 }
func (c *Client) Lose(*session.Session)                           { c.Note("lose the session") }

// Release notes one call for the whole message, such as "release 7:READ 8:NONE".
func (c *Client) Release(req *wire.ReleaseRequest) error {
	c.Monitor.Lock()
	defer c.Monitor.Unlock()
	call := "release"
	for _, kept := range req.Leases {
		call += fmt.Sprintf(" %d:%s", kept.Ino, strings.TrimPrefix(kept.Lease.String(), "LEASE_"))
	}
	c.Note("%s", call)
	return nil
}

// An emptyOwner has what the grant and the release of a lease call.
type emptyOwner struct{ leases.Owner }

func (emptyOwner) Opens() (files, writers int)        { return 0, 0 }
func (emptyOwner) Running() bool                      { return false }
func (emptyOwner) Restate()                           {}
func (emptyOwner) Activate()                          {}
func (emptyOwner) Invalidate()                        {}
func (emptyOwner) AwaitIntents() error                { return nil }
func (emptyOwner) DropNames()                         {}
func (emptyOwner) Quiesce() bool                      { return true }
func (emptyOwner) WriteFailed() bool                  { return false }
func (emptyOwner) PrepareCommit() *wire.CommitRequest { return nil }
