package folder

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/pfs/pfs/internal/paths"
)

const (
	labelName = "pfs.json"
	// format is the newest format of data folder that this program knows.
	format = 1
)

// Kind says whose folder it is.
type Kind string

// The kinds of data folder.
const (
	Meta Kind = "meta"
	IO   Kind = "io"
	// Standby holds only its label: the namespace is in a database.
	Standby Kind = "standby"
	// Embedded holds a key and the folders of all the servers of one cluster.
	Embedded Kind = "embedded"
)

var owners = map[Kind]string{
	Meta: "a metadata server", IO: "an I/O server", Standby: "a metadata server with --store", Embedded: "an embedded cluster",
}

// A Label says what a folder holds. It is stored there as pfs.json.
type Label struct {
	Format int  `json:"format"`
	Kind   Kind `json:"kind"`
	// ID is this folder's own identity.
	ID string `json:"id"`
	// Cluster is empty until the folder has joined one.
	Cluster string `json:"cluster,omitempty"`
	Server  uint32 `json:"server,omitempty"`
	// Epoch is the highest metadata epoch that the folder has seen.
	Epoch uint64 `json:"epoch,omitempty"`
}

// Label returns the folder's label.
func (f *Folder) Label() Label {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.label
}

// SetLabel replaces the label, atomically and durably. The folder keeps its
// Format, Kind and ID.
func (f *Folder) SetLabel(l Label) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	l.Format, l.Kind, l.ID = f.label.Format, f.label.Kind, f.label.ID
	text, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	if err := f.checkInPlace(); err != nil {
		return err
	}
	if err := renameio.WriteFile(f.labelPath(), append(text, '\n'), 0o600, renameio.WithTempDir(f.path)); err != nil {
		return fmt.Errorf("cannot write to data folder %s: %w", f.path, err)
	}
	if err := paths.Sync(f.path); err != nil {
		return err
	}
	f.label = l
	return nil
}

func (f *Folder) labelPath() string { return filepath.Join(f.path, labelName) }

// parseLabel's errors read as what follows the folder's name.
func parseLabel(text []byte, kind Kind) (Label, error) {
	var l Label
	// The fields of a newer format may not decode, so its number is looked at first.
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &l)
	switch {
	case l.Format > format:
		return l, fmt.Errorf("has format %d, and this program knows formats up to %d; upgrade pfs", l.Format, format)
	case err != nil || l.Format < 1 || l.ID == "" || owners[l.Kind] == "":
		return l, fmt.Errorf("has a damaged %s; restore that file from a backup", labelName)
	case l.Kind != kind:
		return l, fmt.Errorf("belongs to %s, not %s; choose another folder", owners[l.Kind], owners[kind])
	}
	return l, nil
}
