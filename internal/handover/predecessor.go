package handover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

var (
	// These are matched by the errors of Find.
	ErrNotMounted = errors.New("pfs is not mounted there")
	ErrNoDaemon   = errors.New("no daemon offers the mount")
	ErrNotOwner   = errors.New("only that user or root may take it over")
	ErrElsewhere  = errors.New("the mount's daemon runs in another pid namespace: run this in that one")
)

// A Predecessor is the daemon of a mount, as another process sees it.
type Predecessor struct {
	// These are as in its [Daemon].
	Arguments             []string
	Background, Restarted bool
	PID                   int
	Owner                 syscall.Credential

	conn     *net.UnixConn
	greeting *ledger.Greeting
}

// Find connects to the daemon of the mount on dir. It never uses the mount. The caller must call Close.
func Find(dir string) (*Predecessor, error) {
	mount, err := mountOn(dir)
	if err != nil {
		return nil, err
	}
	owner := ownerOf(mount)
	if self := os.Geteuid(); self != 0 && self != owner {
		return nil, fmt.Errorf("the mount on %s belongs to uid %d: %w", dir, owner, ErrNotOwner)
	}
	self, err := procfs.NewFS("/proc/self")
	if err != nil {
		return nil, err
	}
	sockets, err := self.NetUNIX()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, row := range sockets.Rows {
		if strings.HasPrefix(row.Path, socketPrefix(Device{uint32(mount.Major), uint32(mount.Minor)})) && !slices.Contains(names, row.Path) {
			names = append(names, row.Path)
		}
	}
	err = ErrNoDaemon
	for _, name := range names {
		p, failure := meet(name, owner)
		if p != nil {
			return p, nil
		} else if failure != nil {
			err = failure
		}
	}
	return nil, err
}

func mountOn(dir string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	slices.Reverse(mounts) // so that the one on top comes first
	// To resolve the path would use the mount, which may be stuck, so that comes second.
	for _, spell := range []func(string) (string, error){filepath.Abs, paths.Resolve} {
		path, err := spell(dir)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == path }); at >= 0 && mounts[at].FSType == wire.MountType {
			return mounts[at], nil
		}
	}
	return nil, ErrNotMounted
}

func ownerOf(mount *mountinfo.Info) (uid int) {
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		if value, ok := strings.CutPrefix(option, "user_id="); ok {
			uid, _ = strconv.Atoi(value) // the kernel has written it
		}
	}
	return uid
}

// meet returns neither if the socket is not that of a live daemon of the owner's.
func meet(name string, owner int) (*Predecessor, error) {
	conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: name})
	if err != nil {
		return nil, nil
	}
	peer, err := peerOf(conn)
	if err != nil || int(peer.Uid) != owner {
		return nil, conn.Close()
	}
	greeting := &ledger.Greeting{}
	if err = conn.SetDeadline(time.Now().Add(patience)); err == nil {
		_, err = receive(conn, greeting)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errors.Join(fmt.Errorf("the mount's daemon (pid %d) does not answer: it may have been stopped", peer.Pid), conn.Close())
	case err != nil:
		return nil, conn.Close()
	}
	if err := ledger.CheckVersion(greeting.Version); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// The kernel goes on naming callers by their pids in the namespace of whoever has mounted.
	if greeting.PidNamespace != ownNamespace("pid") {
		return nil, errors.Join(ErrElsewhere, conn.Close())
	}
	p := &Predecessor{
		Background: greeting.Background, Restarted: greeting.Restarted, PID: int(peer.Pid), conn: conn, greeting: greeting,
		Owner: syscall.Credential{Uid: peer.Uid, Gid: peer.Gid},
	}
	if p.Owner.Groups, err = groupsOf(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	for _, arg := range greeting.Arguments {
		p.Arguments = append(p.Arguments, string(arg))
	}
	return p, nil
}

// Outdated reports whether the daemon runs a file that has since been replaced by this program.
func (p *Predecessor) Outdated() bool {
	own, its := ownProgram(), p.greeting.Program
	samePath := string(own.Path) == string(its.GetPath()) && p.greeting.MountNamespace == ownNamespace("mnt")
	return samePath && (own.Device != its.GetDevice() || own.Inode != its.GetInode())
}

// Demand has the daemon stop and hand over its estate. The daemon then waits for Close, and goes on
// itself unless a claim has been committed by then. An error that matches EAGAIN is worth another Find.
func (p *Predecessor) Demand(ctx context.Context) (*Estate, error) {
	defer context.AfterFunc(ctx, p.Close)()
	grant := &ledger.Grant{}
	err := errors.Join(p.conn.SetDeadline(time.Now().Add(time.Minute)), send(p.conn, &ledger.Demand{Version: ledger.Version}))
	var files []*os.File
	if err == nil {
		files, err = receive(p.conn, grant)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, wire.Errorf(syscall.EAGAIN, "the mount's daemon gave no answer: %v", err)
	case !grant.Granted:
		return nil, errors.Join(grant.Refusal.Err(), p.conn.Close())
	}
	return estateOf(files, grant.Generation)
}

// Close ends the connection.
func (p *Predecessor) Close() { p.conn.Close() }
