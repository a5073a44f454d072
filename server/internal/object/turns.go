package object

import (
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// turns puts the requests to each object in one order for all its copies. A
// change keeps its turn until every copy has it, so no read sees less.
type turns struct {
	mu    sync.Mutex
	taken map[turnKey]*turn
}

type turnKey struct {
	group uint32
	store.Name
}

type turn struct {
	sync.RWMutex
	users int
}

// held is a turn that has come.
type held struct {
	turns *turns
	key   turnKey
	turn  *turn
	alone bool
}

func (t *turns) take(o *wire.Object, alone bool) held {
	key := turnKey{o.Group, store.Name{Ino: o.Ino, Index: o.Index}}
	t.mu.Lock()
	if t.taken[key] == nil {
		t.taken[key] = &turn{}
	}
	h := held{t, key, t.taken[key], alone}
	h.turn.users++
	t.mu.Unlock()
	if alone {
		h.turn.Lock()
	} else {
		h.turn.RLock()
	}
	return h
}

func (h held) release() {
	if h.alone {
		h.turn.Unlock()
	} else {
		h.turn.RUnlock()
	}
	h.turns.mu.Lock()
	defer h.turns.mu.Unlock()
	if h.turn.users--; h.turn.users == 0 {
		delete(h.turns.taken, h.key)
	}
}

// busy returns the objects of a group that requests are at. One of them may be
// about to make an object that no listing shows yet.
func (t *turns) busy(group uint32) (names []store.Name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.taken {
		if key.group == group {
			names = append(names, key.Name)
		}
	}
	return names
}
