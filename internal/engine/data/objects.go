package data

import (
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// objectState is the state of a file whose objects this client uses. Most cached inodes
// have none. The monitor's mutex guards it.
type objectState struct {
	layout  *wire.Layout // that pattern was made from
	pattern striping.Map
	probed  probed

	reads readState // the Reader's
}

// probed is what the objects have said under a shared lease, while other clients may
// be writing them without a word to the metadata server.
type probed struct {
	size, stamp int64
	used        []int64
}

func (o *objectState) forgetProbes() {
	if o != nil {
		o.probed = probed{}
	}
}

func (o *objectState) probedStamp() int64 {
	if o == nil {
		return 0
	}
	return o.probed.stamp
}

// Objects returns what the I/O servers need to be told of the file.
func (f *File) Objects(s *session.Session) (objects.File, error) {
	if f.objects == nil {
		f.objects = &objectState{reads: readState{ahead: f.client.ReadAhead.NewCache((*aheadSource)(f))}}
	}
	in := f.inode.Meta()
	if o := f.objects; o.layout != in.Layout {
		pattern, err := striping.New(in.Layout.Value())
		if err != nil || pattern.Objects() != len(in.Groups) {
			return objects.File{}, wire.Errorf(syscall.EIO, "inode %d has a layout that this version can't use", in.Ino)
		}
		o.layout, o.pattern = in.Layout, pattern
	}
	ends := in.Ends
	if f.dirty != nil && f.dirty.ends != nil {
		ends = f.dirty.ends
	}
	mapVersion, issuedFor, capabilities := f.inode.Access()
	file := objects.File{Inode: in, Map: f.objects.pattern, Ends: ends, StoredSize: in.Size, Session: s.ID, MapVersion: max(mapVersion, s.MapVersion())}
	if issuedFor != nil {
		file.Inode, file.Capabilities = issuedFor, capabilities
	}
	return file, nil
}

// observe learns from the states of objects that other clients are writing.
func (f *File) observe(states []objects.State) {
	if !f.inode.Held().Shared() {
		return
	}
	p := &f.objects.probed
	for _, state := range states {
		p.size, p.stamp = max(p.size, f.objects.pattern.FileSize(state.Index, state.Length)), max(p.stamp, state.Stamp)
		if p.used != nil {
			p.used[state.Index] = state.Used
		}
	}
}

// Probe learns the size and mtime of a shared file from its objects, as Lustre's glimpse
// does. They are not all asked at one instant, so it asks until two passes agree, within reason.
func (f *File) Probe(ctx context.Context, s *session.Session) error {
	const tries = 3
	for range tries {
		if !f.inode.Held().Shared() {
			return nil
		}
		file, err := f.Objects(s)
		if err != nil {
			return err
		}
		before := f.Size()
		var states []objects.State
		f.client.Monitor.Unlocked(func() { states, err = f.client.Objects.Stat(ctx, file) })
		if err != nil || s.Ended() || !f.inode.Held().Shared() {
			return err
		}
		f.objects.probed.used = slices.Grow(f.objects.probed.used[:0], len(states))[:len(states)]
		if f.observe(states); f.Size() == before {
			break
		}
	}
	return nil
}
