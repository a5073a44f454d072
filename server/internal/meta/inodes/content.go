package inodes

import (
	"cmp"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// Xattrs returns the attempt's own copy of an inode's xattrs, as they were before it.
func (t *Tx) Xattrs(n *wire.Inode) (*wire.Xattrs, error) {
	xattrs := &wire.Xattrs{}
	if !n.HasXattrs {
		return xattrs, nil
	}
	value, err := t.content(tables.Xattrs, n.Ino)
	return xattrs, cmp.Or(err, records.Decode(tables.Xattrs.Key(n.Ino), value, xattrs))
}

// PutXattrs replaces an inode's xattrs. The caller marks the inode as changed.
func (t *Tx) PutXattrs(n *wire.Inode, xattrs *wire.Xattrs) error {
	if watch := t.watchOf(n); watch != nil && (n.HasXattrs || len(xattrs.List) > 0) {
		if err := watch.Replacing(tables.Xattrs); err != nil {
			return err
		}
	}
	t.InitXattrs(n, xattrs)
	return nil
}

// InitXattrs is PutXattrs for an inode that the attempt has made.
func (t *Tx) InitXattrs(n *wire.Inode, xattrs *wire.Xattrs) {
	if len(xattrs.List) > 0 {
		t.table.db.Put(t.tx, tables.Xattrs.Key(n.Ino), xattrs)
	} else if n.HasXattrs {
		t.table.db.Delete(t.tx, tables.Xattrs.Key(n.Ino))
	}
	n.HasXattrs = len(xattrs.List) > 0
	_, n.HasCapability = xattrs.Get(wire.XattrCapability)
	noteXattrBytes(n, xattrs)
}

// InlineData returns the stored content of an inline file. It is never nil, and must not be changed.
func (t *Tx) InlineData(n *wire.Inode) ([]byte, error) {
	if !n.Inline || n.Size == 0 {
		return []byte{}, nil
	}
	data, err := t.content(tables.Data, n.Ino)
	if data == nil {
		data = []byte{}
	}
	return data, err
}

// PutInlineData replaces a file's inline content, or deletes it if data is nil.
func (t *Tx) PutInlineData(n *wire.Inode, data []byte) error {
	if watch := t.watchOf(n); watch != nil {
		if err := watch.Replacing(tables.Data); err != nil {
			return err
		}
	}
	t.table.db.PutRaw(t.tx, tables.Data.Key(n.Ino), data)
	return nil
}
