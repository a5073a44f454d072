package object

import (
	"fmt"

	"github.com/pfs/pfs/internal/wire"
)

// LoseObject deletes the object that a file belongs to, and tells no other server. Removing
// its files would not do, since the store keeps them open.
func (s *Server) LoseObject(file string) error {
	o := &wire.Object{}
	if _, err := fmt.Sscanf(file, "objects/%d/%x.%d", &o.Group, &o.Ino, &o.Index); err != nil {
		return err
	}
	return s.store.Delete([]*wire.Object{o})[0]
}
