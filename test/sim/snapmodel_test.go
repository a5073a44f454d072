package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/wire"
)

const snapXattr = "user.mark"

// A snapNode is an inode of the model. Its data is replaced, and never changed.
type snapNode struct {
	id, changes int
	mode        fs.FileMode
	data        []byte
	xattr       string
	// doubtful is set if a power cut may have taken writes to it that were not synced.
	doubtful bool
	// growing is set for the log, which has at least its data.
	growing bool
}

// A snapTree has the inodes by their paths. Hard links share one.
type snapTree map[string]*snapNode

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func (t snapTree) paths(keep func(string, *snapNode) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t)), func(name string) bool { return !keep(name, t[name]) })
}

// frozen returns a copy of what is in a folder, by the paths from there.
func (t snapTree) frozen(folder string) snapTree {
	copied := snapTree{}
	for name, n := range t {
		if within(name, folder) {
			copied[strings.TrimPrefix(name, folder)] = new(*n)
		}
	}
	return copied
}

func (t snapTree) move(from, to string) {
	for _, name := range t.paths(func(name string, _ *snapNode) bool { return within(name, from) }) {
		t[to+strings.TrimPrefix(name, from)] = t[name]
		delete(t, name)
	}
}

// A snap is a snapshot of the model.
type snap struct {
	folder *snapNode
	name   string
	tree   snapTree
}

// logBytes returns the first bytes of the log.
func logBytes(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(1 + i%251)
	}
	return data
}

// compare checks one path against the model. The first look at the log fixes its length.
func (p *program) compare(ctx context.Context, name string, want *snapNode) error {
	info, err := p.Lstat(ctx, name)
	if err != nil {
		return err
	}
	if info.Mode() != want.mode {
		return fmt.Errorf("%s has the mode %v, not %v", name, info.Mode(), want.mode)
	}
	if value, err := p.GetXattr(ctx, name, snapXattr); string(value) != want.xattr || err != nil && !errors.Is(err, syscall.ENODATA) {
		return fmt.Errorf("%s has the xattr %q, not %q: %w", name, value, want.xattr, err)
	}
	if info.IsDir() || want.doubtful {
		return nil
	}
	data, err := p.ReadFile(ctx, name)
	if want.growing && len(data) >= len(want.data) && err == nil {
		want.data, want.growing = logBytes(len(data)), false
	}
	if err != nil || !bytes.Equal(data, want.data) {
		at := 0
		for at < min(len(data), len(want.data)) && data[at] == want.data[at] {
			at++
		}
		return fmt.Errorf("%s has %d bytes, should have %d, and differs from %d on: %w", name, len(data), len(want.data), at, err)
	}
	return p.compareHoles(ctx, name, data)
}

// compareHoles checks that a program which skips holes misses no data.
func (p *program) compareHoles(ctx context.Context, name string, data []byte) error {
	f, err := p.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	for hole, next := int64(0), int64(0); next < int64(len(data)); {
		if hole, err = f.Seek(next, unix.SEEK_HOLE); err != nil {
			return err
		}
		if next, err = f.Seek(hole, unix.SEEK_DATA); errors.Is(err, syscall.ENXIO) {
			next = int64(len(data))
		} else if err != nil {
			return err
		}
		if len(bytes.Trim(data[hole:next], "\x00")) > 0 {
			return fmt.Errorf("%s has data in its hole from %d to %d", name, hole, next)
		}
		if hole == next {
			break
		}
	}
	return nil
}

// compareTree checks all below a folder.
func (p *program) compareTree(ctx context.Context, top string, want snapTree) error {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if err := p.compare(ctx, top+name, want[name]); err != nil {
			return err
		}
		if !want[name].mode.IsDir() {
			continue
		}
		entries, err := p.ReadDir(ctx, top+name)
		var listed []string
		for _, e := range entries {
			listed = append(listed, name+"/"+e.Name())
		}
		children := want.paths(func(child string, _ *snapNode) bool { return child != "" && path.Dir(child) == path.Join("/", name) })
		if err != nil || !slices.Equal(listed, children) {
			return fmt.Errorf("%s lists %v, not %v: %w", top+name, listed, children, err)
		}
		for _, free := range snapNames {
			if _, err := p.Lstat(ctx, top+name+"/"+free); want[name+"/"+free] == nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s/%s should not exist: %w", top+name, free, err)
			}
		}
	}
	return nil
}

// checkDiff compares what a diff has reported with the two trees.
func checkDiff(changes []*wire.SnapshotChange, older, newer snapTree) error {
	reported := map[string]bool{}
	for _, c := range changes {
		name := strings.TrimSuffix("/"+string(c.Path), "/")
		a, b := older[name], newer[name]
		reported[name] = true
		same := a != nil && b != nil && a.id == b.id
		switch c.Kind {
		case wire.ChangeKind_CHANGE_KIND_ADDED:
			same = b == nil
		case wire.ChangeKind_CHANGE_KIND_REMOVED:
			same = a == nil || b != nil && a.mode.Type() == b.mode.Type()
			for below := range older {
				reported[below] = reported[below] || within(below, name)
			}
		default:
			same = a == nil || b == nil || same && a.changes == b.changes && !a.mode.IsDir() && path.Base(name) != snapLog
		}
		if same {
			return fmt.Errorf("it has {%v}", c)
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(older)), slices.Collect(maps.Keys(newer))) {
		a, b := older[name], newer[name]
		if !reported[name] && (a == nil || b == nil || a.mode != b.mode || a.xattr != b.xattr || !a.growing && !b.growing && !bytes.Equal(a.data, b.data)) {
			return fmt.Errorf("it lacks %q", name)
		}
	}
	return nil
}
