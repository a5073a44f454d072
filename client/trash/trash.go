// Package trash lists and restores what was removed from a pfs cluster, as pfs trash does.
//
// A name is a path from the cluster's root. It follows no symbolic link, and may lead through
// folders that have been removed. A user key sees the entries that its user owns, and those of
// the folders that its user owns. Errors are of type [*fs.PathError].
package trash

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// callTimeout bounds one call to the metadata server. A command is many of those.
const callTimeout = 20 * time.Second

// A Trash is that of one cluster. It is safe for concurrent use, but a key may run only four calls at once.
type Trash struct{ meta *rpc.Pool }

// An Option changes how [Open] connects.
type Option func(*options)

type options struct{ keyFile string }

// WithKeyFile names the file that holds the cluster's key or a user key. The default is that of package client.
func WithKeyFile(path string) Option {
	return func(o *options) { o.keyFile = path }
}

// Open returns the trash of the cluster whose metadata server is at addr. If addr is empty,
// it has the default that package client has. The first call connects.
func Open(addr string, opts ...Option) (*Trash, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	cluster, err := settings.Find(addr, o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("pfs: %w", err)
	}
	return &Trash{rpc.NewPool(rpc.Endpoint{Addr: cluster.Addr, Key: cluster.Key, TLS: true, Timeout: callTimeout})}, nil
}

// Close closes the connections.
func (t *Trash) Close() error {
	t.meta.Close()
	return nil
}

// An Entry is a name that was removed.
type Entry struct {
	Name string
	// Removed is different for each entry, and so tells the versions of a name apart.
	Removed time.Time
	// Expires is when it leaves the trash, unless its room is needed before.
	Expires  time.Time
	IsDir    bool
	UID, GID uint32
	// Size is 0 for a folder.
	Size    int64
	ModTime time.Time
}

// List returns what was removed at a name or below it, also inside removed folders, with the newest last.
func (t *Trash) List(ctx context.Context, name string) (entries []Entry, _ error) {
	err := t.run(ctx, "list trash", name, &wire.TrashCommand{Action: &wire.TrashCommand_List{List: &wire.TrashList{All: true}}}, func(r *wire.TrashReport) {
		for _, e := range r.Entries {
			entries = append(entries, entryOf(e))
		}
	})
	slices.SortFunc(entries, func(a, b Entry) int { return a.Removed.Compare(b.Removed) })
	return entries, err
}

func entryOf(e *wire.TrashEntry) Entry {
	d := e.Details
	entry := Entry{
		Name: "/" + string(e.Path), Removed: time.Unix(0, e.Removed), Expires: time.Unix(0, e.Expires),
		IsDir: d.GetMode()&syscall.S_IFMT == syscall.S_IFDIR, UID: d.GetUid(), GID: d.GetGid(), ModTime: time.Unix(0, d.GetMtime()),
	}
	if !entry.IsDir {
		entry.Size = d.GetSize()
	}
	return entry
}

// RestoreOptions change what [Trash.Restore] brings back, and where. The zero value changes nothing.
type RestoreOptions struct {
	// To is another name for it, or a folder that it goes into.
	To string
	// Removed chooses a version by [Entry.Removed], in place of the newest.
	Removed time.Time
	// Since brings back all that was removed below a folder since then, in place of what was removed in one go.
	Since time.Time
	// Inside asks for what was removed below a folder that exists, even if an earlier one of its name is in the trash.
	Inside bool
}

// Restore brings back what was last removed at a name. If nothing was, and the name is a folder's, it brings
// back what was last removed below that. It returns how many entries have come back, even with an error.
//
// It fails with [fs.ErrExist] if the name is taken, and with [fs.ErrNotExist] if the trash has nothing there.
func (t *Trash) Restore(ctx context.Context, name string, o RestoreOptions) (restored int, _ error) {
	asked := &wire.TrashRestore{Inside: o.Inside}
	if o.To != "" {
		asked.To = commandPath(o.To)
	}
	if !o.Removed.IsZero() {
		asked.Removed = o.Removed.UnixNano()
	}
	if !o.Since.IsZero() {
		asked.Since = new(o.Since.UnixNano())
	}
	err := t.run(ctx, "restore", name, &wire.TrashCommand{Action: &wire.TrashCommand_Restore{Restore: asked}}, func(r *wire.TrashReport) { restored = int(r.Done) })
	return restored, err
}

// Empty deletes for good what [Trash.List] returns, with all that was in the folders among it. It returns
// how many entries have gone, even with an error.
func (t *Trash) Empty(ctx context.Context, name string) (deleted int, _ error) {
	err := t.run(ctx, "empty trash", name, &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}}, func(r *wire.TrashReport) { deleted = int(r.Done) })
	return deleted, err
}

// Inherit gives a folder the time of the folder above it again.
const Inherit time.Duration = -1

// SetKeep sets for how long what is removed below a folder is kept from now on. The time is 0 for off, or
// [Inherit], or at most 365 whole seconds, minutes, hours or days.
func (t *Trash) SetKeep(ctx context.Context, folder string, keep time.Duration) error {
	asked := &wire.TrashSet{}
	if keep != Inherit {
		if wire.KeepFor(keep).Duration() != keep {
			return &fs.PathError{Op: "set trash", Path: folder, Err: wire.ErrKeep}
		}
		asked.Keep = new(uint32(wire.KeepFor(keep)))
	}
	return t.run(ctx, "set trash", folder, &wire.TrashCommand{Action: &wire.TrashCommand_Set{Set: asked}}, func(*wire.TrashReport) {})
}

func commandPath(name string) []byte { return []byte(path.Clean("/" + name)[1:]) }

// run fails with the first entry that the command could not deal with, once that has dealt with all the others.
func (t *Trash) run(ctx context.Context, op, name string, action *wire.TrashCommand, take func(*wire.TrashReport)) error {
	if name == "" { // or a variable that was never set would stand for the root
		return &fs.PathError{Op: op, Path: name, Err: syscall.ENOENT}
	}
	var failure error
	c := &wire.Command{Path: commandPath(name), Kind: &wire.Command_Trash{Trash: action}}
	err := admin.RunCommand(ctx, t.meta, wire.RootIno, c, func(output io.Reader) error {
		return admin.EachMessage(output, func(r *wire.TrashReport) error {
			if take(r); failure == nil && len(r.Failures) > 0 {
				f := r.Failures[0]
				failure = &fs.PathError{Op: op, Path: "/" + string(f.Name), Err: &wire.Error{Code: wire.Code(f.Code), Message: f.Message}}
			}
			return nil
		})
	})
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: cmp.Or(ctx.Err(), err)}
	}
	return failure
}
