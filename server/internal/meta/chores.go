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

// maxRecentChores bounds the keys that a group remembers.
const maxRecentChores = 16

// groupChores is what is known of a group's stored chores without a scan.
type groupChores struct {
	// recent has the keys of its latest chores. Looking those up spares a scan,
	// which steps over every version of a key that is set and deleted again and again.
	recent    map[string]struct{}
	unscanned bool // false only if it has no others
}

// A choreIndex is by group. It is used under Server.mu.
type choreIndex map[uint32]*groupChores

func (x choreIndex) of(group uint32) *groupChores {
	if x[group] == nil {
		x[group] = &groupChores{recent: map[string]struct{}{}, unscanned: true}
	}
	return x[group]
}

// queueChores leaves a chore for each group that has an object of the file, in
// place of any that it had for those objects. It stays until it has been done.
func (tx *txn) queueChores(n *wire.Inode, remove bool, cuts func(index int) []*wire.Cut) {
	chores := map[uint32]*wire.Chore{}
	for index, id := range n.Groups {
		if chores[id] == nil {
			chores[id] = &wire.Chore{Ino: n.Ino, Delete: remove}
		}
		object := &wire.Object{Ino: n.ObjectIno(), Index: uint32(index), Group: id, Generation: n.Generation, Cuts: cuts(index)}
		chores[id].Objects = append(chores[id].Objects, object)
	}
	for _, chore := range chores {
		tx.queueChore(chore)
	}
}

// queueChore leaves a chore whose objects are of one inode and group.
func (tx *txn) queueChore(chore *wire.Chore) {
	tx.put(choreKey(chore.Objects[0]), chore)
	g := tx.chores.of(chore.Objects[0].Group)
	if len(g.recent) < maxRecentChores {
		g.recent[choreKey(chore.Objects[0])] = struct{}{}
	} else {
		g.unscanned = true
	}
	tx.contacts.of(tx.cluster.Group(chore.Objects[0].Group).Primary()).news.fire()
}

func choreKey(o *wire.Object) string { return choreTable.key(uint64(o.Group), o.Ino) }

// takeGroupsWithChores returns the groups that a server leads and that may have
// chores, by id. The caller must look, and say so if they have.
func (s *Server) takeGroupsWithChores(server uint32) map[uint32]*groupChores {
	var found map[uint32]*groupChores
	for _, id := range s.cluster.LedBy(server) {
		if g := s.chores.of(id); g.unscanned {
			if found == nil {
				found = map[uint32]*groupChores{}
			}
			found[id], g.unscanned = g, false
		}
	}
	return found
}

// recentChores returns the remembered chores of the groups that a server leads,
// but not of those that are being scanned.
func (tx *txn) recentChores(server uint32) (chores []*wire.Chore, err error) {
	room := choreBytes
	for _, id := range tx.cluster.LedBy(server) {
		g := tx.chores.of(id)
		if g.unscanned {
			continue
		}
		for key := range g.recent {
			chore := new(wire.Chore)
			found, err := tx.get(key, chore)
			switch {
			case err != nil:
				return nil, err
			case !found:
				delete(g.recent, key)
			case room > 0:
				chores, room = append(chores, chore), room-proto.Size(chore)
			}
		}
	}
	return chores, nil
}

// nextChores returns some chores of each group, all durable, and the groups that had any.
func (s *Server) nextChores(groups map[uint32]*groupChores) (chores []*wire.Chore, unfinished []*groupChores, err error) {
	err = s.await(s.journal.Newest())
	for id, g := range groups {
		room, before := choreBytes/len(groups), len(chores)
		err = errors.Join(err, scan(s, choreTable.key(uint64(id)), "", func(_ string, chore *wire.Chore) bool {
			chores = append(chores, chore)
			room -= proto.Size(chore)
			return room > 0
		}))
		if len(chores) > before {
			unfinished = append(unfinished, g)
		}
	}
	// A scan may show what is still being synced.
	return chores, unfinished, errors.Join(err, s.await(s.journal.Newest()))
}

func (s *Server) finishChores(ctx context.Context, done []*wire.Chore) error {
	var last journal.Batch
	for _, chore := range done {
		batch, err := s.start(ctx, 0, func(tx *txn) error { return tx.finishChore(chore) })
		if last = max(last, batch); err != nil {
			return errors.Join(s.await(last), err)
		}
	}
	return s.await(last)
}

func (tx *txn) finishChore(done *wire.Chore) error {
	if len(done.Objects) == 0 {
		return nil
	}
	key, queued := choreKey(done.Objects[0]), new(wire.Chore)
	if found, err := tx.get(key, queued); !found || err != nil || !proto.Equal(queued, done) {
		return err
	}
	tx.delete(key)
	if done.Delete {
		return nil
	}
	return tx.forgetCuts(done.Ino, done.Objects[0])
}

// forgetCuts drops a file's cuts if the object's group was the last to apply them.
func (tx *txn) forgetCuts(ino uint64, finished *wire.Object) error {
	n, err := tx.inode(ino)
	if errors.Is(err, syscall.ESTALE) || err == nil && n.ObjectIno() != finished.Ino {
		return nil
	}
	if err != nil {
		return err
	}
	for _, group := range n.Groups {
		if left, err := tx.raw(choreTable.key(uint64(group), finished.Ino)); err != nil || left != nil && group != finished.Group {
			return err
		}
	}
	// A copy that has been away until now can no longer make the cuts itself.
	n.Cuts = nil
	tx.noteWritten(n)
	tx.save(n)
	return nil
}
