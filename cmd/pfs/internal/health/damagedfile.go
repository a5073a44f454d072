package health

import (
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// A DamagedFile is a file that has lost data.
type DamagedFile struct {
	Inode uint64 `json:"inode"`
	output.JSONPath
}

// DamagedFiles never returns nil, so that JSON shows an empty list.
func DamagedFiles(damaged []*wire.Problem) []DamagedFile {
	files := []DamagedFile{}
	for _, p := range damaged {
		files = append(files, DamagedFile{p.Ino, output.PathOf(string(p.Path))})
	}
	return files
}

func (f DamagedFile) String() string {
	return admin.Subject(&wire.Problem{Ino: f.Inode, Path: []byte(f.Path)})
}
