package meta

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

// choreBytes bounds the chores of one reply.
const choreBytes = 64 << 10

// queueChores leaves a chore for each server that holds an object of the file,
// in place of any that it had for that file. It stays until the server has done it.
func (tx *txn) queueChores(n *wire.Inode, remove bool, cuts func(index int) []*wire.Cut) {
	chores := map[uint32]*wire.Chore{}
	for index, group := range n.Groups {
		object := &wire.Object{Ino: n.Ino, Index: uint32(index), Group: group, Generation: n.Generation, Cuts: cuts(index)}
		for _, id := range tx.cluster.groups[group].Members {
			if chores[id] == nil {
				chores[id] = &wire.Chore{Ino: n.Ino, Delete: remove}
			}
			chores[id].Objects = append(chores[id].Objects, object)
		}
	}
	for id, chore := range chores {
		tx.put(choreTable.key(uint64(id), n.Ino), chore)
		server := tx.cluster.servers[id]
		server.hasChores = true
		server.news.fire()
	}
}

// nextChores returns some of a server's chores. They are all durable.
func (s *Server) nextChores(id uint32) (chores []*wire.Chore, err error) {
	if err := s.await(s.journal.Newest()); err != nil {
		return nil, err
	}
	room := choreBytes
	err = scan(s, choreTable.key(uint64(id)), "", func(_ string, chore *wire.Chore) bool {
		chores = append(chores, chore)
		room -= proto.Size(chore)
		return room > 0
	})
	return chores, err
}

func (s *Server) finishChores(ctx context.Context, id uint32, done []*wire.Chore) error {
	var last journal.Batch
	for _, chore := range done {
		batch, err := s.start(ctx, 0, func(tx *txn) error { return tx.finishChore(id, chore) })
		if last = max(last, batch); err != nil {
			return errors.Join(s.await(last), err)
		}
	}
	return s.await(last)
}

func (tx *txn) finishChore(id uint32, done *wire.Chore) error {
	key, queued := choreTable.key(uint64(id), done.Ino), new(wire.Chore)
	if found, err := tx.get(key, queued); !found || err != nil || !proto.Equal(queued, done) {
		return err
	}
	tx.delete(key)
	if done.Delete {
		return nil
	}
	return tx.forgetCuts(done.Ino, id)
}

// forgetCuts drops a file's cuts if the server was the last that had to apply them.
func (tx *txn) forgetCuts(ino uint64, finished uint32) error {
	n, err := tx.inode(ino)
	if errors.Is(err, syscall.ESTALE) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, group := range n.Groups {
		for _, id := range tx.cluster.groups[group].Members {
			if left, err := tx.raw(choreTable.key(uint64(id), ino)); err != nil || left != nil && id != finished {
				return err
			}
		}
	}
	n.Cuts = nil
	tx.save(n)
	return nil
}
