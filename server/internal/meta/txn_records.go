package meta

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// raw returns a key's value from before this txn, or nil.
func (tx *txn) raw(key string) ([]byte, error) {
	if tx.newNames.lacks(key) {
		return nil, nil
	}
	value, batch, ok := tx.journal.Peek(key)
	if !ok {
		tx.unlocked = func(context.Context) error { return tx.load(key) }
		return nil, errAgain
	}
	tx.needs = max(tx.needs, batch)
	return value, nil
}

func (s *Server) load(key string) error {
	if err := s.journal.Load(key); err != nil {
		return s.fail(err)
	}
	return nil
}

// get decodes a key's value from before this txn into record.
func (tx *txn) get(key string, record proto.Message) (found bool, err error) {
	value, err := tx.raw(key)
	if value == nil {
		return false, err
	}
	return true, decode(key, value, record)
}

func decode(key string, value []byte, record proto.Message) error {
	if err := proto.Unmarshal(value, record); err != nil {
		return wire.Errorf(syscall.EIO, "the metadata record %q is damaged: %v", key, err)
	}
	return nil
}

func (tx *txn) put(key string, record proto.Message) {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, record)
	if err != nil {
		panic(fmt.Sprintf("encode the metadata record %q: %v", key, err))
	}
	tx.putRaw(key, value)
}

func (tx *txn) putRaw(key string, value []byte) {
	tx.writes = append(tx.writes, store.Write{Key: key, Value: value})
}

func (tx *txn) delete(key string) { tx.putRaw(key, nil) }

// inode returns the txn's own copy of an inode.
func (tx *txn) inode(ino uint64) (*wire.Inode, error) {
	for _, n := range tx.inodes {
		if n.Ino == ino {
			return n.Inode, nil
		}
	}
	n, err := tx.readInode(ino)
	if err == nil {
		tx.inodes = append(tx.inodes, openInode{Inode: n, charged: chargeOf(n)})
	}
	return n, err
}

// readInode returns an inode that the txn won't change.
func (tx *txn) readInode(ino uint64) (*wire.Inode, error) {
	n := new(wire.Inode)
	found, err := tx.get(inodeTable.key(ino), n)
	if err == nil && !found {
		err = syscall.ESTALE
	}
	return n, err
}

// save marks an inode as changed, in a way that programs need not see.
func (tx *txn) save(n *wire.Inode) {
	for i := range tx.inodes {
		if open := &tx.inodes[i]; open.Inode == n && !open.changed {
			open.changed = true
			n.Version++
		}
	}
}

// touch marks an inode as changed now. Its ctime never stands still or goes back.
func (tx *txn) touch(n *wire.Inode) {
	n.Ctime = max(tx.now.UnixNano(), n.Ctime+1)
	tx.save(n)
}

// scan decodes the stored records whose keys start with prefix and are not
// below from, until visit returns false. Some may not be durable yet.
func scan[T any, R interface {
	*T
	proto.Message
}](s *Server, prefix, from string, visit func(key string, record R) bool) error {
	var damage error
	err := s.store.Scan(max(prefix, from), prefixEnd(prefix), func(key string, value []byte) bool {
		record := R(new(T))
		damage = decode(key, value, record)
		return damage == nil && visit(key, record)
	})
	if err != nil {
		return s.fail(err)
	}
	return damage
}

// collect appends all the stored records of a table to a list.
func collect[T any, R interface {
	*T
	proto.Message
}](s *Server, t table, list *[]R) error {
	return scan(s, t.key(), "", func(_ string, record R) bool {
		*list = append(*list, record)
		return true
	})
}

// inodeOrNil is inode for one that may not exist.
func (tx *txn) inodeOrNil(ino uint64) (*wire.Inode, error) {
	n, err := tx.inode(ino)
	if errors.Is(err, syscall.ESTALE) {
		return nil, nil
	}
	return n, err
}
