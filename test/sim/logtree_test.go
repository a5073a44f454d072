package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

const inlineSize = 16 << 10

// A tree is the model of what one writer owns, at one moment. Its methods that change it
// leave it in any state if they fail, so they are called on a clone.
type tree struct {
	names  map[string]int // whole paths, with the keys of their inodes
	inodes map[int]inode
	// asUser means that the writer has a user key, so that modes bind it.
	asUser bool
	// cramped means that the metadata disk may be full, so that even a small write may go to objects.
	cramped bool
	// firm means that the change which made this tree must be durable once its call returns.
	// tentative means that only a file that is still open promises it, and reports its loss.
	firm, tentative bool
	// closed is the key of the file that the change has closed, or 0.
	closed int
}

// An inode is a file, a folder or a symbolic link in a tree.
type inode struct {
	mode fs.FileMode
	data string // of a file or a link
	// adding is what the writer that has the file open is to append, and written says that it has.
	adding  string
	written bool
	// modes has those that an open file has had, since a chmod may wait for its close. It is nil for any other.
	modes []fs.FileMode
	// atSync is the inode's own setting. deferred says that it has that, or has been in a folder that has.
	atSync, deferred bool
	// striped means that the file has objects, and exposed that those may be unsynced.
	// bygone means that a lost session has left them so, and no later one knows that.
	striped, exposed, bygone bool
}

func (n inode) content() string {
	if n.written {
		return n.data + n.adding
	}
	return n.data
}

// store replaces the bytes that the file has for certain.
func (n *inode) store(data string) {
	n.data, n.striped = data, n.striped || len(data) > inlineSize
	n.exposed = n.exposed || n.striped && !n.atSync
}

// atRisk reports whether a power cut may harm the file's bytes.
func (n inode) atRisk() bool {
	return n.exposed || n.adding != "" && (n.striped || len(n.data)+len(n.adding) > inlineSize)
}

func (t *tree) clone() *tree {
	return &tree{names: maps.Clone(t.names), inodes: maps.Clone(t.inodes), asUser: t.asUser}
}

func (t *tree) at(name string) (inode, bool) {
	key, ok := t.names[name]
	return t.inodes[key], ok
}

func (t *tree) paths() []string { return slices.Sorted(maps.Keys(t.names)) }

// isTop reports whether a path is one of the folders that the writers are given.
func isTop(name string) bool { return path.Dir(name) == "/" }

func isBelow(name, dir string) bool { return strings.HasPrefix(name, dir+"/") }

func (t *tree) children(dir string) []string {
	return slices.DeleteFunc(t.paths(), func(name string) bool { return path.Dir(name) != dir })
}

func (t *tree) links(key int) (count int) {
	for _, other := range t.names {
		if other == key {
			count++
		}
	}
	return count
}

func (t *tree) mayWrite(n inode) error {
	if t.asUser && n.mode&0o200 == 0 {
		return syscall.EACCES
	}
	return nil
}

// folderOf returns the folder in which a name is to be made or removed.
func (t *tree) folderOf(name string) (inode, error) {
	dir, ok := t.at(path.Dir(name))
	if !ok || !dir.mode.IsDir() {
		return dir, syscall.ENOENT
	}
	return dir, t.mayWrite(dir)
}

// attach gives an inode a name.
func (t *tree) attach(name string, key int) error {
	dir, err := t.folderOf(name)
	if _, taken := t.names[name]; taken {
		return syscall.EEXIST
	}
	n := t.inodes[key]
	n.deferred = n.deferred || dir.atSync
	t.names[name], t.inodes[key], t.firm = key, n, !dir.atSync
	return err
}

// create makes an inode. A regular file is still open, so its name need not be durable yet.
func (t *tree) create(name string, key int, n inode) error {
	dir, _ := t.at(path.Dir(name))
	n.atSync = dir.atSync
	t.inodes[key] = n
	err := t.attach(name, key)
	if t.firm && n.mode.IsRegular() {
		t.firm, t.tentative = false, true
	}
	return err
}

func (t *tree) link(from, to string) error {
	key, ok := t.names[from]
	if !ok {
		return syscall.ENOENT
	}
	return t.attach(to, key)
}

func (t *tree) remove(name string) error {
	dir, err := t.folderOf(name)
	if _, ok := t.names[name]; !ok {
		return syscall.ENOENT
	}
	if len(t.children(name)) > 0 {
		return syscall.ENOTEMPTY
	}
	delete(t.names, name)
	t.firm = !dir.atSync
	return err
}

// rename is for two names of different inodes.
func (t *tree) rename(from, to string) error {
	moved, ok := t.at(from)
	old, replaces := t.at(to)
	dir, err := t.folderOf(from)
	switch {
	case !ok:
		return syscall.ENOENT
	case isBelow(to, from), replaces && old.mode.IsDir() != moved.mode.IsDir():
		return syscall.EINVAL
	case replaces:
		err = cmp.Or(err, t.remove(to))
	}
	if moved.mode.IsDir() && path.Dir(from) != path.Dir(to) {
		err = cmp.Or(err, t.mayWrite(moved))
	}
	if err = cmp.Or(err, t.attach(to, t.names[from])); err != nil {
		return err
	}
	// What replaces a name in such a folder is whole, with all that has been written to it.
	if into, _ := t.at(path.Dir(to)); replaces && into.atSync {
		n := t.inodes[t.names[to]]
		if n.written {
			n.store(n.content())
			n.adding, n.written = "", false
		}
		n.exposed = n.exposed && n.bygone
		t.inodes[t.names[to]] = n
	}
	for _, name := range t.paths() {
		if name == from || isBelow(name, from) {
			t.names[to+name[len(from):]] = t.names[name]
			delete(t.names, name)
		}
	}
	t.firm = t.firm && !dir.atSync
	return nil
}

// swap exchanges what is at and below two paths, of which neither is below the other.
func (t *tree) swap(a, b string) {
	names := map[string]int{}
	for name, key := range t.names {
		switch {
		case name == a || isBelow(name, a):
			name = b + name[len(a):]
		case name == b || isBelow(name, b):
			name = a + name[len(b):]
		}
		names[name] = key
	}
	t.names = names
}

// update changes an inode's attributes or bytes.
func (t *tree) update(key int, change func(*inode) error) error {
	n, ok := t.inodes[key]
	if !ok {
		return syscall.ENOENT
	}
	before := n
	n.striped = n.striped || t.cramped
	err := change(&n)
	t.inodes[key], t.firm = n, !n.deferred && (n.mode != before.mode && n.modes == nil || n.data != before.data)
	t.tentative = n.modes != nil && n.data == before.data
	return err
}

// A sight is what a client has found under a name.
type sight struct {
	mode       fs.FileMode
	ino, links uint64
	data       string
	err        error // of reading the bytes
}

// A harshness says what has befallen a writer, and so how much its files may differ from the model.
type harshness int

const (
	unharmed harshness = iota
	writerLost
	powerLost
)

// differences lists the ways in which the real tree is not t.
func (t *tree) differences(found map[string]sight, after harshness) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if _, ok := t.names[name]; !ok {
			list = append(list, name+" is there")
		}
	}
	inos := map[int]uint64{}
	for _, name := range t.paths() {
		key := t.names[name]
		n := t.inodes[key]
		s, ok := found[name]
		inos[key] = cmp.Or(inos[key], s.ino)
		switch {
		case isTop(name):
		case !ok:
			list = append(list, name+" is missing")
		case s.mode != n.mode && (after == unharmed || !slices.Contains(n.modes, s.mode)):
			list = append(list, fmt.Sprintf("%s has the mode %v, not %v", name, s.mode, n.mode))
		case !n.mode.IsDir() && (s.ino != inos[key] || int(s.links) != t.links(key)):
			list = append(list, fmt.Sprintf("%s is inode %d with %d links, not %d with %d", name, s.ino, s.links, inos[key], t.links(key)))
		case after == powerLost && n.atRisk():
		case s.err != nil:
			list = append(list, fmt.Sprintf("%s can't be read: %v", name, s.err))
		case after != unharmed && strings.HasPrefix(s.data, n.data) && strings.HasPrefix(n.data+n.adding, s.data):
		case s.data != n.content():
			list = append(list, fmt.Sprintf("%s has %s, not %s", name, digest(s.data), digest(n.content())))
		}
	}
	return list
}

func digest(data string) string {
	return fmt.Sprintf("%d bytes (%08x)", len(data), crc32.ChecksumIEEE([]byte(data)))
}
