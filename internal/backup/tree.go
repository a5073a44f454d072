package backup

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

// A Node is a file, folder or link of an image, under one of its names.
type Node struct {
	// Path starts at the cluster's root.
	Path string
	// Inode is nil if the name's records are damaged. Damage then says how.
	Inode  *wire.Inode
	Damage error
}

// HasData reports whether the image has all of the node: that is, unless it is a
// file whose bytes are on the I/O servers.
func (n Node) HasData() bool {
	// A file that was being written may have bytes that its inode had not heard of.
	return !n.Inode.IsRegular() || n.Inode.Inline || n.Inode.Size == 0 && n.Inode.Writing == wire.Writing_WRITING_NONE
}

// A Tree reads an image as files and folders.
type Tree struct {
	image *Image
	// entered keeps a damaged namespace from being walked without end.
	entered map[uint64]struct{}
}

// NewTree returns a tree, in which each folder can be listed once.
func NewTree(im *Image) *Tree { return &Tree{im, map[uint64]struct{}{}} }

// Find returns the node at a path from the cluster's root. It follows no link.
func (t *Tree) Find(name string) (Node, error) {
	n, err := t.node("/", wire.RootIno)
	for element := range strings.FieldsFuncSeq(path.Clean("/"+name), func(r rune) bool { return r == '/' }) {
		if err != nil || n.Damage != nil {
			break
		}
		if !n.Inode.IsDir() {
			return n, syscall.ENOTDIR
		}
		var entry []byte
		if entry, err = t.image.Get(tables.Names.Key(n.Inode.Ino) + element); err != nil {
			return n, err
		} else if entry == nil {
			return n, syscall.ENOENT
		}
		n, err = t.child(n, element, entry)
	}
	return n, errors.Join(err, n.Damage)
}

// List visits the entries of a folder, in the order of their names.
func (t *Tree) List(dir Node, visit func(Node) error) error {
	t.entered[dir.Inode.Ino] = struct{}{}
	prefix := tables.Names.Key(dir.Inode.Ino)
	return t.image.Scan(prefix, tables.PrefixEnd(prefix), func(key string, entry []byte) error {
		n, err := t.child(dir, key[len(prefix):], entry)
		if err != nil {
			return err
		}
		return visit(n)
	})
}

func (t *Tree) child(dir Node, name string, record []byte) (Node, error) {
	where, entry := strings.TrimSuffix(dir.Path, "/")+"/"+name, new(wire.Entry)
	if namespace.CheckName(name) != nil || proto.Unmarshal(record, entry) != nil {
		return Node{Path: where, Damage: errors.New("its entry is damaged")}, nil
	}
	if _, again := t.entered[entry.Ino]; again {
		return Node{Path: where, Damage: errors.New("it is a second name of a folder")}, nil
	}
	return t.node(where, entry.Ino)
}

func (t *Tree) node(where string, ino uint64) (Node, error) {
	record, err := t.image.Get(tables.Inodes.Key(ino))
	inode := new(wire.Inode)
	if record == nil || proto.Unmarshal(record, inode) != nil || inode.Ino != ino || inode.Size < 0 {
		return Node{Path: where, Damage: fmt.Errorf("its inode %d is missing or damaged", ino)}, err
	}
	return Node{Path: where, Inode: inode}, nil
}

// Data returns the first bytes of a file that [Node.HasData]. The rest of its size
// is zeros. They are valid until the next call.
func (t *Tree) Data(n Node) ([]byte, error) {
	data, err := t.image.Get(tables.Data.Key(n.Inode.Ino))
	return data[:min(int64(len(data)), n.Inode.Size)], err
}
