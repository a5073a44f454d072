package objects

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Reserve sets disk aside for a range of a file. If some object fails, it has the others give back
// what they took, and returns their states after that. undone then reports that the call was
// refused outright, so that no part of it is still on its way.
func (c *Client) Reserve(ctx context.Context, f File, off, length int64) (states []State, undone bool, err error) {
	if err := f.check(); err != nil {
		return nil, true, err
	}
	send := func(index int, req *wire.SpaceRequest) (*wire.ObjectState, error) {
		req.Object, req.Offset = f.toChange(index), f.Map.ObjectSize(index, off)
		req.Length = f.Map.ObjectSize(index, off+length) - req.Offset
		return exchange(ctx, c, f, index, mutating,
			func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
				req.Access = access
				return rpc.Call(ctx, p, wire.Space, req)
			})
	}
	objects := f.objectsIn(off, off+length)
	replies, failures := make([]*wire.ObjectState, f.Map.Objects()), make([]error, f.Map.Objects())
	states, err = gather(objects, func(index int) (*wire.ObjectState, error) {
		replies[index], failures[index] = send(index, &wire.SpaceRequest{Reserve: true})
		return replies[index], failures[index]
	})
	if err == nil {
		return states, false, nil
	}
	states, kept := gather(objects, func(index int) (*wire.ObjectState, error) {
		reply := replies[index]
		if len(reply.GetAdded()) == 0 {
			return reply, nil
		}
		after, err := send(index, &wire.SpaceRequest{Release: reply.Added})
		if err != nil {
			return reply, err
		}
		return after, nil
	})
	return states, kept == nil && !slices.ContainsFunc(failures, mayStillLand), err
}

// mayStillLand reports whether a reservation has failed for another reason than that it does not fit.
func mayStillLand(err error) bool {
	return err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) && !errors.Is(err, syscall.EFBIG)
}

// Reservations finds the ranges of a file that have disk but no data. The file must not
// change between the calls of Next.
type Reservations struct {
	off int64
	// cursors has one for each object, or none if the file has no objects yet.
	cursors []reservedCursor
}

// NewReservations starts at the beginning of a file whose objects take that much disk. It asks no
// server about one that takes none.
func NewReservations(used []int64) *Reservations {
	r := &Reservations{}
	for _, bytes := range used {
		r.cursors = append(r.cursors, reservedCursor{done: bytes == 0})
	}
	return r
}

// A reservedCursor goes through the reserved ranges of one object.
type reservedCursor struct {
	spans []*wire.Span
	// next is where the server's listing goes on, unless that is done.
	next int64
	done bool
}

// Next returns the next range, which is empty at the end. A server of the first release lists none.
func (r *Reservations) Next(ctx context.Context, c *Client, f File) (start, end int64, err error) {
	if err := f.check(); err != nil || len(r.cursors) != f.Map.Objects() {
		return 0, 0, err
	}
	// The range starts at the first byte that any object has reserved, and ends at the first after that which one has not.
	start, end = wire.MaxFileSize, wire.MaxFileSize
	inFile := func(index int, off int64) int64 {
		if off >= f.Map.ObjectSize(index, wire.MaxFileSize) {
			return wire.MaxFileSize
		}
		return f.Map.FileSize(index, off+1) - 1
	}
	for index := range r.cursors {
		from, _, err := r.cursors[index].seek(ctx, c, f, index, f.Map.ObjectSize(index, r.off))
		if err != nil {
			return 0, 0, err
		}
		start = min(start, inFile(index, from))
	}
	for index := range r.cursors {
		off := f.Map.ObjectSize(index, start)
		from, to, err := r.cursors[index].seek(ctx, c, f, index, off)
		if err != nil {
			return 0, 0, err
		}
		if from > off {
			to = off
		}
		end = min(end, inFile(index, to))
	}
	r.off = end
	return start, end, nil
}

// seek returns the object's first reserved range from off on, or an empty one past every object.
func (cursor *reservedCursor) seek(ctx context.Context, c *Client, f File, index int, off int64) (from, to int64, _ error) {
	for {
		for len(cursor.spans) > 0 && cursor.spans[0].End <= off {
			cursor.spans = cursor.spans[1:]
		}
		if len(cursor.spans) > 0 {
			return max(off, cursor.spans[0].Start), cursor.spans[0].End, nil
		}
		if cursor.done {
			return wire.MaxFileSize, wire.MaxFileSize, nil
		}
		reply, err := exchange(ctx, c, f, index, readOnly,
			func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ReservedReply, error) {
				return rpc.Call(ctx, p, wire.Reserved, &wire.SeekRequest{Access: access, Object: f.Object(index), Offset: cursor.next})
			})
		if err != nil && !wire.Unsupported(err) {
			return 0, 0, err
		}
		*cursor = reservedCursor{reply.GetSpans(), reply.GetNext(), reply.GetNext() <= cursor.next}
	}
}
