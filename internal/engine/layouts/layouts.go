// Package layouts reads and changes where the data of files goes, and migrates a file that has
// data to another layout.
package layouts

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// An Inode is a cached inode. It is called with the mutex, and its methods that take a context may let go of that.
type Inode interface {
	// Refresh brings Meta up to date, with the groups that the server has chosen for a new file.
	Refresh(context.Context) error
	Meta() *wire.Inode
	// MapVersion returns the oldest cluster map that I/O on the file may use.
	MapVersion() uint64
	Inline() bool
	// SetLayout sends the request behind the file's own changes.
	SetLayout(context.Context, wire.Method[*wire.SetLayoutRequest, *wire.ChangeReply], *wire.SetLayoutRequest) error
	// Convert fills in the request's caller and inode.
	Convert(context.Context, *wire.ConvertRequest) (*wire.ConvertReply, error)
	// Leave undoes [Client.Enter].
	Leave()
}

// A Client is the rest of the engine. It is called without the mutex.
type Client interface {
	// Enter takes the mutex, and returns an inode that stays in the cache until Leave.
	Enter(ino uint64) Inode
	// OpenSource opens a file that is to be migrated, whatever its flags.
	OpenSource(ctx context.Context, ino uint64) (Source, error)
	// CreateDonor makes an unnamed file, which must be opened at once.
	CreateDonor(ctx context.Context, dir uint64, l *layout.Layout) (ino uint64, err error)
}

// A Manager has the operations on layouts, and the view of the I/O servers that they need. The
// monitor's mutex guards that view. Unlike those of other parts, its methods take the mutex themselves.
//
// A migration changes a file in one step, and only if nobody has changed it since the copy began.
type Manager struct {
	mon      *monitor.Monitor
	client   Client
	topology *topology.View
}

// NewManager returns a Manager that has view to itself.
func NewManager(mon *monitor.Monitor, client Client, view *topology.View) *Manager {
	return &Manager{mon: mon, client: client, topology: view}
}

// Get returns a file's layout, or the fields that a folder sets. It is valid, and names no
// server that has been removed. So a file's has no servers unless each object is on its own.
func (m *Manager) Get(ctx context.Context, ino uint64) (layout.Layout, error) {
	l, err := m.GetWithPrimaries(ctx, ino, 0)
	if l.Validate() != nil {
		l.Servers = nil
	}
	return l, err
}

// GetWithPrimaries is Get, but names the server of each of a file's objects even if that
// lists one twice. It may overlook that an object has moved within the last maxAge.
func (m *Manager) GetWithPrimaries(ctx context.Context, ino uint64, maxAge time.Duration) (l layout.Layout, err error) {
	n := m.client.Enter(ino)
	defer n.Leave()
	if err := n.Refresh(ctx); err != nil {
		return l, err
	}
	in := n.Meta()
	switch l = in.Layout.Value(); {
	case in.IsRegular():
		l.Servers, err = m.topology.Primaries(ctx, in.Groups, n.MapVersion(), maxAge)
	case !in.IsDir():
		err = wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	case len(l.Servers) > 0:
		var left []layout.ServerID
		left, err = m.topology.ServersThatAre(ctx, wire.ServerRole_SERVER_ROLE_ACTIVE, wire.ServerRole_SERVER_ROLE_DRAINING)
		l = topology.Fit(l, left)
	}
	return l, err
}

// Placement returns where a file's data is now.
func (m *Manager) Placement(ctx context.Context, ino uint64) (p layout.Placement, err error) {
	n := m.client.Enter(ino)
	defer n.Leave()
	if err := n.Refresh(ctx); err != nil {
		return p, err
	}
	if !n.Meta().IsRegular() {
		return p, wire.Errorf(syscall.EINVAL, "only regular files have data")
	}
	p.Inline, p.Parity = n.Inline(), n.Meta().Scheme()
	p.Servers, err = m.topology.Members(ctx, n.Meta().AllGroups())
	if data := p.Parity.Data; data > 0 {
		p.Servers, p.ParityServers = p.Servers[:data:data], p.Servers[data:]
	}
	return p, err
}

// KeyHolder is the uid of a caller who has all the rights of the client's key.
const KeyHolder = 0

// Unset clears the fields that some keys of [layout.Layout.Unset] name. See Set.
func (m *Manager) Unset(ctx context.Context, ino uint64, uid uint32, keys ...string) error {
	if len(keys) == 1 && keys[0] == "durable" { // this works even if the cluster has become too small for the rest
		return m.Set(ctx, ino, uid, layout.Layout{Durable: layout.DurableAtClose}, false)
	}
	l, err := m.Get(ctx, ino)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := l.Unset(key); err != nil {
			return wire.Errorf(syscall.EINVAL, "%v", err)
		}
	}
	return m.Set(ctx, ino, uid, l, true)
}

// Set sets the fields that l has, on a folder or on a file without data. With replace it
// keeps none of the others. The server lets uid lower the copies only of what that user owns.
func (m *Manager) Set(ctx context.Context, ino uint64, uid uint32, l layout.Layout, replace bool) error {
	if err := l.Validate(); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	if replace {
		// To the server, no minimum or durability means a client that has never heard of them.
		l.MinCopies, l.Durable = max(l.MinCopies, 1), cmp.Or(l.Durable, layout.DurableAtClose)
	}
	method := MethodFor(&l, wire.SetLayout, wire.SetLayoutWithMinimum)
	req := &wire.SetLayoutRequest{Caller: &wire.Caller{}, Ino: ino, Layout: wire.FromLayout(l), Replace: replace, Uid: &uid}
	n := m.client.Enter(ino)
	defer n.Leave()
	return ExplainOlderServer(&l, n.SetLayout(ctx, method, req))
}

// MethodFor chooses the method for a request with the layout l, which may be nil. An
// older server would ignore the fields of format 2, so those take a method which it lacks.
func MethodFor[Q, R proto.Message](l *layout.Layout, plain, withMinimum wire.Method[Q, R]) wire.Method[Q, R] {
	if wire.FirstFormatRefusal(l) != nil {
		return withMinimum
	}
	return plain
}

// ExplainOlderServer is for the outcome of a method from [MethodFor].
func ExplainOlderServer(l *layout.Layout, err error) error {
	if wire.Unsupported(err) {
		return cmp.Or(wire.FirstFormatRefusal(l), err)
	}
	return err
}
