package volumes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
)

// recordAttr is the extended attribute of a home that has its [Volume], as JSON. It is set before
// anything is put in the home, so it also proves that the driver has made what is there.
const recordAttr = "trusted.pfscsi"

// A Volume is the record of a volume. Its fields are stored, so they can only be added to.
type Volume struct {
	// Bytes is the quota, or 0 for none.
	Bytes int64 `json:"bytes"`
	// Class is there only to tell a repeated request from another one.
	Class  string `json:"class"`
	Source Source `json:"source,omitzero"`
}

// A Source is what a volume is a copy of. At most one field is set.
type Source struct {
	Snapshot handles.Name `json:"snapshot,omitempty"`
	Volume   handles.Name `json:"volume,omitempty"`
}

// Get returns a volume that is complete, or else fails with NotFound.
func (s *Store) Get(ctx context.Context, name handles.Name) (Volume, error) {
	if err := s.checkFolder(ctx, s.parent.Data(name)); err != nil {
		return Volume{}, orNotFound(err, "there is no volume %s in %s", name, s.parent)
	}
	v, err := s.readRecord(ctx, s.parent.Home(name))
	if errors.Is(err, syscall.ENODATA) {
		err = s.notOurs(name)
	}
	return v, err
}

func (s *Store) notOurs(name handles.Name) error {
	return status.Errorf(codes.FailedPrecondition, "%s lacks the attribute %s, so the driver has not made it and leaves it alone", s.parent.Home(name), recordAttr)
}

func (s *Store) readRecord(ctx context.Context, home string) (v Volume, _ error) {
	text, err := s.files.GetXattr(ctx, home, recordAttr)
	if err != nil {
		return v, err
	}
	if err := json.Unmarshal(text, &v); err != nil {
		return v, fmt.Errorf("the attribute %s of %s: %w", recordAttr, home, err)
	}
	return v, nil
}

func (s *Store) writeRecord(ctx context.Context, name handles.Name, v Volume) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := s.files.SetXattr(ctx, s.parent.Home(name), recordAttr, text); err != nil {
		return err
	}
	return s.sync(ctx)
}
