package keyless

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
)

var piece = gen.Bytes(1, 2*maxBody+5)

// A rig is a relay to a server whose jobs each send the piece twice.
type rig struct {
	*Relay
	t *testing.T

	mu      sync.Mutex
	started uint64
	pulls   map[uint64]int // of the jobs that are running
}

func newRig(t *testing.T) *rig { return newSlowRig(t, time.Minute, 0) }

// newSlowRig is given the mount's timeout, and how long the server holds each pull.
func newSlowRig(t *testing.T, timeout, hold time.Duration) *rig {
	r, key := &rig{t: t, pulls: map[uint64]int{}}, auth.Generate()
	server := rpc.NewServer(rpc.ServerConfig{Key: key})
	rpc.Handle(server, wire.StartCommand, func(context.Context, *wire.CommandRequest) (*wire.Job, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.started++
		r.pulls[r.started] = 0
		return &wire.Job{Id: r.started}, nil
	})
	rpc.Handle(server, wire.PullJob, func(_ context.Context, job *wire.Job) (*wire.JobOutput, error) {
		time.Sleep(hold)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pulls[job.Id]++
		last := r.pulls[job.Id] == 2
		if last {
			delete(r.pulls, job.Id)
		}
		return &wire.JobOutput{Data: piece, Last: last}, nil
	})
	rpc.Handle(server, wire.StopJob, func(_ context.Context, job *wire.Job) (*wire.Empty, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pulls, job.Id)
		return &wire.Empty{}, nil
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Close)
	r.Relay = NewRelay(rpc.Endpoint{Addr: l.Addr().String(), Key: key, Timeout: timeout})
	t.Cleanup(r.Close)
	return r
}

func (r *rig) jobs() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pulls)
}

func (r *rig) startAs(uid uint32, handle uint64) error {
	_, err := r.start(r.t.Context(), Request{Handle: handle, UID: uid, Frame: request(du("", 0)), Credentials: func() (*wire.Credentials, error) {
		return &wire.Credentials{Uid: uid, Gids: []uint32{uid}}, nil
	}})
	return err
}

func (r *rig) readAs(uid uint32, handle uint64) ([]byte, bool, error) {
	return r.read(r.t.Context(), Request{Handle: handle, UID: uid, Frame: request(nil)})
}

func TestOutputComesWholeAndOnlyToItsUser(t *testing.T) {
	r := newRig(t)
	expect.NoError(t, r.startAs(7, 1))
	expect.Error(t, "a second command on the descriptor", r.startAs(7, 1), syscall.EALREADY)
	_, _, err := r.readAs(8, 1)
	expect.Error(t, "another user's read", err, syscall.ESRCH)
	var got []byte
	for last := false; !last; {
		var part []byte
		part, last, err = r.readAs(7, 1)
		expect.NoError(t, err)
		got = append(got, part...)
	}
	expect.NoError(t, expect.SameBytes(got, append(piece, piece...)))
	_, _, err = r.readAs(7, 1)
	expect.Error(t, "a read after the end", err, syscall.ESRCH)
	expect.NoError(t, r.startAs(7, 1))
}

func TestAPullMayBeHeldForLongerThanTheMountsTimeout(t *testing.T) {
	r := newSlowRig(t, 200*time.Millisecond, 400*time.Millisecond)
	expect.NoError(t, r.startAs(7, 1))
	part, _, err := r.readAs(7, 1)
	expect.NoError(t, err)
	expect.NoError(t, expect.SameBytes(part, piece[:maxBody]))
}

func TestCommandsAreBoundedAndStopped(t *testing.T) {
	r := newRig(t)
	for handle := range uint64(maxCommands) {
		uid := uint32(handle / maxOfUser)
		expect.NoError(t, r.startAs(uid, handle))
		if handle%maxOfUser == maxOfUser-1 {
			expect.Error(t, "one more of the user", r.startAs(uid, 1000), syscall.EBUSY)
		}
	}
	expect.Error(t, "one more of the mount", r.startAs(99, 1000), syscall.EBUSY)

	r.running[3].usedAt = time.Now().Add(-2 * idleLimit)
	expect.NoError(t, r.startAs(99, 1000))
	_, _, err := r.readAs(0, 3)
	expect.Error(t, "the command that gave way", err, syscall.ESRCH)
	expect.Equal(t, "the jobs", r.jobs(), maxCommands)

	r.Release(1000)
	expect.Equal(t, "the jobs after a folder is closed", r.jobs(), maxCommands-1)
	r.Close()
	expect.Equal(t, "the jobs after the unmount", r.jobs(), 0)
}

func TestWalksLeaveRoomForQueries(t *testing.T) {
	r := newRig(t)
	query := func(uid uint32, handle uint64) error {
		_, err := r.start(t.Context(), Request{Handle: handle, UID: uid, Frame: request(quotaOf(nil)), Credentials: func() (*wire.Credentials, error) {
			return &wire.Credentials{Uid: uid, Gids: []uint32{uid}}, nil
		}})
		return err
	}
	for handle := range uint64(maxCommands) {
		expect.NoError(t, r.startAs(uint32(handle/maxOfUser), handle))
	}
	for handle := range uint64(maxCommands) {
		expect.NoError(t, query(uint32(handle/maxOfUser), maxCommands+handle))
	}
	expect.Error(t, "one more query", query(99, 1000), syscall.EBUSY)
}

func TestACallerWithUnknownGroupsIsRefused(t *testing.T) {
	r := newRig(t)
	_, err := r.start(t.Context(), Request{Frame: request(du("", 0)), Credentials: func() (*wire.Credentials, error) { return nil, errors.New("hidden") }})
	expect.Error(t, "the command", err, syscall.EACCES)
	expect.Equal(t, "the jobs and commands", r.jobs()+len(r.running), 0)
}

func TestAChangeIsNotPulledUntilItIsConfirmed(t *testing.T) {
	r := newRig(t)
	remove, err := proto.Marshal(&wire.Command{Path: []byte("f"), Kind: &wire.Command_Remove{Remove: &wire.RemoveCommand{}}})
	expect.NoError(t, err)
	token, err := r.start(t.Context(), Request{
		Handle: 1, Ino: 5, UID: 7, Frame: request(remove),
		Credentials: func() (*wire.Credentials, error) { return &wire.Credentials{Uid: 7, Gids: []uint32{7}}, nil },
		Covered:     func() ([]uint64, error) { return nil, nil },
	})
	expect.NoError(t, err)
	expect.Error(t, "a confirmation on another folder", r.Confirm(6, 7, []byte(token)), syscall.ESRCH)
	expect.Error(t, "one by another user", r.Confirm(5, 8, []byte(token)), syscall.ESRCH)
	expect.Error(t, "one with another token", r.Confirm(5, 7, []byte("guess")), syscall.ESRCH)
	_, _, err = r.readAs(7, 1)
	expect.Error(t, "a read before the confirmation", err, syscall.EROFS)
	expect.NoError(t, r.Confirm(5, 7, []byte(token)))
	_, _, err = r.readAs(7, 1)
	expect.NoError(t, err)
}
