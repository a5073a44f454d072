package volumes

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
)

// A Range is the sizes that a request accepts. A bound of 0 is none.
type Range struct{ Least, Most int64 }

// Check refuses a range that no size fits.
func (r Range) Check() error {
	if r.Least < 0 || r.Most < 0 || r.Most != 0 && r.Most < r.Least {
		return status.Errorf(codes.InvalidArgument, "no size is at least %d bytes and at most %d", r.Least, r.Most)
	}
	return nil
}

// admits takes a quota of 0 as one without end.
func (r Range) admits(quota int64) bool {
	if quota == 0 {
		return r.Most == 0
	}
	return quota >= r.Least && (r.Most == 0 || quota <= r.Most)
}

// quotaFor returns the quota of a new volume, whose source has that many bytes or 0.
func (r Range) quotaFor(source int64) (int64, error) {
	quota := cmp.Or(max(r.Least, source), r.Most)
	if !r.admits(quota) {
		return 0, status.Errorf(codes.OutOfRange, "the source has a size of %d bytes, and the new volume may have only %d", source, r.Most)
	}
	return quota, nil
}

// Expand raises a volume's quota, and returns the size that it then has. It never lowers one.
func (s *Store) Expand(ctx context.Context, name handles.Name, size Range) (int64, error) {
	unlock, err := s.lock(ctx, onVolume(name, client.ReadLock), onSize(name))
	if err != nil {
		return 0, err
	}
	defer unlock()
	v, err := s.Get(ctx, name)
	switch {
	case err != nil:
		return 0, err
	case v.Bytes == 0:
		return size.Least, nil
	case size.Most != 0 && v.Bytes > size.Most:
		return 0, status.Errorf(codes.OutOfRange, "volume %s has %d bytes, and can't shrink to %d", name, v.Bytes, size.Most)
	case v.Bytes >= size.Least:
		return v.Bytes, nil
	}
	// The record comes last, since a repeated call goes by it.
	if err := s.raiseQuota(ctx, s.parent.Data(name), size.Least); err != nil {
		return 0, err
	}
	v.Bytes = size.Least
	return v.Bytes, s.writeRecord(ctx, name, v)
}
