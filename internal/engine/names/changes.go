package names

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// Changes lists, by folder, the names that requests under way may change. A request that
// names an inode counts as a change of that inode's empty name. The monitor's mutex guards it.
//
// The server recalls nothing from the client that asks for a change. So until its
// reply is in the cache, what the cache says of these names may contradict what
// the server has told other calls.
type Changes map[uint64][]string

// Has reports whether a name may be changing.
func (c Changes) Has(dir uint64, name string) bool { return slices.Contains(c[dir], name) }

// InFolder reports whether an inode or any of its entries may be changing.
func (c Changes) InFolder(dir uint64) bool { return len(c[dir]) > 0 }

// Begin adds the names of a request that is about to be sent, if it has any.
func (c Changes) Begin(req proto.Message) {
	for _, name := range namesOf(req) {
		c[name.Dir] = append(c[name.Dir], string(name.Name))
	}
}

// End undoes Begin once the outcome is known.
func (c Changes) End(req proto.Message) {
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
	case *wire.LinkRequest:
		return []*wire.Name{req.Name, {Dir: req.Ino}}
	case interface{ GetIno() uint64 }:
		return []*wire.Name{{Dir: req.GetIno()}}
	case interface{ GetName() *wire.Name }:
		return []*wire.Name{req.GetName()}
	}
	return nil
}
