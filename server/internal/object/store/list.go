package store

import (
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// ListAfter returns, in order, up to limit objects of a group that have any file and
// come after a name. The zero name starts the list, and fewer than limit end it.
func (s *Store) ListAfter(group uint32, after format.Name, limit int) ([]format.Name, error) {
	return s.lister.Page(group, after, limit)
}

// Used returns the bytes of disk that the data of a group's objects takes.
func (s *Store) Used(group uint32) (total int64, err error) {
	err = s.volume.Scan(format.GroupDir(group), func(file string) {
		if _, suffix, ok := format.ParseName(file); ok && suffix == "" {
			total += s.volume.UsedBy(format.GroupDir(group) + "/" + file)
		}
	})
	return total, volume.IgnoreMissing(err)
}
