package engine

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// changing lists, by folder, the names that requests under way may change.
//
// The server recalls nothing from the client that asks for a change. So until its
// reply is in the cache, what the cache says of these names may contradict what
// the server has told other calls.
type changing map[uint64][]string

func (c changing) has(name Name) bool { return slices.Contains(c[name.Dir], name.Name) }

func (c changing) add(req proto.Message) {
	for _, name := range namesOf(req) {
		c[name.Dir] = append(c[name.Dir], string(name.Name))
	}
}

func (c changing) remove(req proto.Message) {
	for _, name := range namesOf(req) {
		at := slices.Index(c[name.Dir], string(name.Name))
		if c[name.Dir] = slices.Delete(c[name.Dir], at, at+1); len(c[name.Dir]) == 0 {
			delete(c, name.Dir)
		}
	}
}

func namesOf(req proto.Message) []*wire.Name {
	switch req := req.(type) {
	case *wire.RenameRequest:
		return []*wire.Name{req.From, req.To}
	case interface{ GetName() *wire.Name }:
		return []*wire.Name{req.GetName()}
	}
	return nil
}
