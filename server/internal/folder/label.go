package folder

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/pfs/pfs/internal/wire"
)

const labelName = "pfs.json"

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
	// Format is the first in a new folder, which may be about to join a cluster that
	// is still to be able to go back.
	Format uint32 `json:"format"`
	Kind   Kind   `json:"kind"`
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
	return f.writeLabel(l)
}

// Format returns the format of what the folder may hold.
func (f *Folder) Format() uint32 { return f.Label().Format }

// RaiseFormat durably shuts out the programs that don't know a format.
func (f *Folder) RaiseFormat(format uint32) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.label
	if l.Format >= format {
		return nil
	}
	if format > wire.NewestFormat {
		return fmt.Errorf("the cluster has format %d, and this program knows formats up to %d; upgrade pfs", format, wire.NewestFormat)
	}
	l.Format = format
	return f.writeLabel(l)
}

func (f *Folder) writeLabel(l Label) error {
	text, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	// A new folder that a disk has since been mounted over must not join a cluster
	// in that disk's stead.
	if f.label.Cluster == "" {
		if err := f.checkInPlace(); err != nil {
			return err
		}
	}
	if err := f.Disk().Replace(labelName, append(text, '\n')); err != nil {
		return fmt.Errorf("cannot write to data folder %s: %w", f.path, err)
	}
	f.label = l
	return nil
}

// parseLabel's errors read as what follows the folder's name.
func parseLabel(text []byte, kind Kind) (Label, error) {
	var l Label
	// The fields of a newer format may not decode, so its number is looked at first.
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &l)
	switch {
	case l.Format > wire.NewestFormat:
		return l, fmt.Errorf("has format %d, and this program knows formats up to %d; upgrade pfs", l.Format, wire.NewestFormat)
	case err != nil || l.Format < 1 || l.ID == "" || owners[l.Kind] == "":
		return l, fmt.Errorf("has a damaged %s; restore that file from a backup", labelName)
	case l.Kind != kind:
		return l, fmt.Errorf("belongs to %s, not %s; choose another folder", owners[l.Kind], owners[kind])
	}
	return l, nil
}
