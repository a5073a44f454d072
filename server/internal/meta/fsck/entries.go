package fsck

import (
	"errors"
	"fmt"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
)

// checkEntries looks at each entry of the folders that look wrong in the snapshot.
// Where the two tables disagree, the table of names is right.
func (c *checker) checkEntries() error {
	folders := c.strays
	for i := range c.infos {
		if t := &c.infos[i]; t.badEntries || t.balance != 0 {
			folders = append(folders, t.ino)
		}
	}
	for _, dir := range folders {
		if err := c.checkKeys(dir, tables.Listings.Key(dir), c.judgeListed); err != nil {
			return err
		}
		if err := c.checkKeys(dir, tables.Names.Key(dir), c.judgeName); err != nil {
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
func (c *checker) checkKeys(dir uint64, prefix string, judge func(tx *files.Tx, key string) (verdict, error)) (failure error) {
	err := c.db.ScanRaw(prefix, tables.PrefixEnd(prefix), func(key string, _ []byte) bool {
		var found verdict
		failure = c.Files.Run(c.ctx, 0, func(tx *files.Tx) (err error) {
			found, err = judge(tx, key)
			return err
		})
		if records.IsDamaged(failure) {
			failure = nil // a damaged record, which has been reported
		}
		if failure == nil && found.repair != nil {
			failure = c.repairAndReport(problem(wire.ProblemKind_PROBLEM_KIND_ENTRY, dir, "%s", found.detail), func(tx *files.Tx) error {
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
func rewriteEntries(tx *files.Tx, dir *wire.Inode, named sessions.Change, edit func()) func() error {
	return func() error {
		if err := tx.Call.Recall(sessions.Change{Inode: dir}, named); err != nil {
			return err
		}
		if dir != nil {
			tx.Inodes.Touch(dir)
		}
		edit()
		return nil
	}
}

func (c *checker) judgeListed(tx *files.Tx, key string) (verdict, error) {
	value, err := c.db.GetRaw(tx.Tx, key)
	if value == nil {
		return verdict{}, err
	}
	ino, listed, named := tables.Number(key, 0), new(wire.Entry), new(wire.Entry)
	if records.Decode(key, value, listed) == nil {
		if _, err := c.db.Get(tx.Tx, tables.NameKey(ino, listed.Name), named); err != nil {
			return verdict{}, err
		}
		if named.Cookie != 0 && tables.Listings.Key(ino, named.Cookie) == key {
			return verdict{}, nil
		}
	}
	dir, err := tx.Inodes.GetOrNil(ino)
	return verdict{
		fmt.Sprintf("%q is listed, but can't be looked up", listed.Name),
		rewriteEntries(tx, dir, sessions.Change{}, func() { c.db.Delete(tx.Tx, key) }),
	}, err
}

func (c *checker) judgeName(tx *files.Tx, key string) (verdict, error) {
	entry := new(wire.Entry)
	if found, err := c.db.Get(tx.Tx, key, entry); !found || err != nil {
		return verdict{}, err
	}
	name := &wire.Name{Dir: tables.Number(key, 0), Name: tables.NameOf(key)}
	listKey := tables.Listings.Key(name.Dir, entry.Cookie)
	dir, dirErr := tx.Inodes.GetOrNil(name.Dir)
	child, childErr := tx.Inodes.GetOrNil(entry.Ino)
	listedValue, listErr := c.db.GetRaw(tx.Tx, listKey)
	if err := errors.Join(dirErr, childErr, listErr); err != nil {
		return verdict{}, err
	}
	drop := func(why string) (verdict, error) {
		return verdict{fmt.Sprintf("%q %s", name.Name, why), rewriteEntries(tx, dir, sessions.Change{Inode: child, Unname: name}, func() {
			c.db.Delete(tx.Tx, key)
			c.db.Delete(tx.Tx, listKey)
			if dir != nil && dir.IsDir() {
				namespace.UncountEntry(dir, entry.Type == syscall.S_IFDIR)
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
	right, listed := &wire.Entry{Name: name.Name, Ino: child.Ino, Type: child.Type(), Cookie: entry.Cookie, Epoch: entry.Epoch}, new(wire.Entry)
	if entry.Type == right.Type && records.Decode(listKey, listedValue, listed) == nil && proto.Equal(listed, right) {
		return verdict{}, nil
	}
	return verdict{fmt.Sprintf("%q is not listed as what it is", name.Name), rewriteEntries(tx, dir, sessions.Change{}, func() {
		entry.Type = right.Type
		c.db.Put(tx.Tx, key, entry)
		c.db.Put(tx.Tx, listKey, right)
	})}, nil
}

// isSecondName reports whether the entry leads to a folder that the snapshot knows
// by another, and that has not changed since.
func (s *snapshot) isSecondName(dir uint64, entry *wire.Entry, child *wire.Inode) bool {
	t := s.find(child.Ino)
	return child.Ino == wire.RootIno ||
		t != nil && t.isDir() && t.names > 1 && t.version == child.Version && (t.dir != dir || t.cookie != entry.Cookie)
}
