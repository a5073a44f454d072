package meta

import (
	"errors"
	"fmt"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// checkEntries looks at each entry of the folders that the census doubts.
// Where the two tables disagree, the table of names is right.
func (c *checker) checkEntries() error {
	folders := c.strays
	for i := range c.inodes {
		if t := &c.inodes[i]; t.badEntries || t.balance != 0 {
			folders = append(folders, t.ino)
		}
	}
	for _, dir := range folders {
		if err := c.checkKeys(dir, listTable.key(dir), (*txn).judgeListed); err != nil {
			return err
		}
		if err := c.checkKeys(dir, nameTable.key(dir), c.judgeName); err != nil {
			return err
		}
	}
	return nil
}

// A verdict says what is wrong with an entry, and how to put that right. The
// zero verdict finds nothing wrong.
type verdict struct {
	detail string
	repair func() error
}

// checkKeys judges each key with that prefix, as it is now.
func (c *checker) checkKeys(dir uint64, prefix string, judge func(tx *txn, key string) (verdict, error)) (failure error) {
	err := c.store.Scan(prefix, prefixEnd(prefix), func(key string, _ []byte) bool {
		var found verdict
		failure = c.run(c.ctx, 0, func(tx *txn) (err error) {
			found, err = judge(tx, key)
			return err
		})
		if wire.CodeOf(failure) == wire.Code(syscall.EIO) {
			failure = nil // a damaged record, which has been reported
		}
		if failure == nil && found.repair != nil {
			failure = c.mend(problem(wire.ProblemKind_PROBLEM_KIND_ENTRY, dir, "%s", found.detail), func(tx *txn) error {
				again, err := judge(tx, key)
				if err != nil || again.repair == nil {
					return err
				}
				return again.repair()
			})
		}
		return failure == nil && c.ctx.Err() == nil
	})
	return errors.Join(err, failure, c.ctx.Err())
}

// rewriteEntries returns a repair that changes the entries of a folder, which may be nil.
func (tx *txn) rewriteEntries(dir *wire.Inode, named change, edit func()) func() error {
	return func() error {
		if err := tx.prepare(change{inode: dir}, named); err != nil {
			return err
		}
		if dir != nil {
			tx.touch(dir)
		}
		edit()
		return nil
	}
}

func (tx *txn) judgeListed(key string) (verdict, error) {
	value, err := tx.raw(key)
	if value == nil {
		return verdict{}, err
	}
	ino, listed, named := keyNumber(key, 0), new(wire.Entry), new(wire.Entry)
	if decode(key, value, listed) == nil {
		if _, err := tx.get(nameKey(ino, listed.Name), named); err != nil {
			return verdict{}, err
		}
		if named.Cookie != 0 && listTable.key(ino, named.Cookie) == key {
			return verdict{}, nil
		}
	}
	dir, err := tx.inodeOrNil(ino)
	return verdict{
		fmt.Sprintf("%q is listed, but can't be looked up", listed.Name),
		tx.rewriteEntries(dir, change{}, func() { tx.delete(key) }),
	}, err
}

func (c *checker) judgeName(tx *txn, key string) (verdict, error) {
	entry := new(wire.Entry)
	if found, err := tx.get(key, entry); !found || err != nil {
		return verdict{}, err
	}
	name := &wire.Name{Dir: keyNumber(key, 0), Name: []byte(key[len(nameTable.key(0)):])}
	listKey := listTable.key(name.Dir, entry.Cookie)
	dir, dirErr := tx.inodeOrNil(name.Dir)
	child, childErr := tx.inodeOrNil(entry.Ino)
	listedValue, listErr := tx.raw(listKey)
	if err := errors.Join(dirErr, childErr, listErr); err != nil {
		return verdict{}, err
	}
	drop := func(why string) (verdict, error) {
		return verdict{fmt.Sprintf("%q %s", name.Name, why), tx.rewriteEntries(dir, change{child, name}, func() {
			tx.delete(key)
			tx.delete(listKey)
			if dir != nil && dir.IsDir() {
				uncount(dir, &wire.Inode{Mode: entry.Type})
			}
		})}, nil
	}
	switch {
	case dir == nil || !dir.IsDir():
		return drop("is in a folder that does not exist")
	case child == nil:
		return drop(fmt.Sprintf("leads to inode %d, which does not exist", entry.Ino))
	case c.isSecondName(name.Dir, entry, child):
		return drop("is a second name of a folder")
	}
	right, listed := &wire.Entry{Name: name.Name, Ino: child.Ino, Type: child.Type(), Cookie: entry.Cookie}, new(wire.Entry)
	if entry.Type == right.Type && decode(listKey, listedValue, listed) == nil && proto.Equal(listed, right) {
		return verdict{}, nil
	}
	return verdict{fmt.Sprintf("%q is not listed as what it is", name.Name), tx.rewriteEntries(dir, change{}, func() {
		entry.Type = right.Type
		tx.put(key, entry)
		tx.put(listKey, right)
	})}, nil
}

// isSecondName reports whether the entry leads to a folder that the census knows
// by another, and that has not changed since.
func (c *census) isSecondName(dir uint64, entry *wire.Entry, child *wire.Inode) bool {
	t := c.find(child.Ino)
	return child.Ino == wire.RootIno ||
		t != nil && t.isDir() && t.names > 1 && t.version == child.Version && (t.dir != dir || t.cookie != entry.Cookie)
}
