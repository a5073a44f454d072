package objects

import (
	"context"
	"slices"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Stat returns the states of all of a file's objects.
func (c *Client) Stat(ctx context.Context, f File) ([]State, error) {
	all := make([]int, f.Map.Objects())
	for i := range all {
		all[i] = i
	}
	return c.ask(ctx, f, all, wire.Stat)
}

// Sync makes the objects with these indexes durable.
func (c *Client) Sync(ctx context.Context, f File, objects []int) ([]State, error) {
	return c.ask(ctx, f, objects, wire.Sync)
}

func (c *Client) ask(ctx context.Context, f File, objects []int, m wire.Method[*wire.ObjectRequest, *wire.ObjectState]) ([]State, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return gather(objects, func(index int) (*wire.ObjectState, error) {
		return exchange(ctx, c, f, index, readOnly,
			func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
				return rpc.Call(ctx, p, m, &wire.ObjectRequest{Access: access, Object: f.Object(index)})
			})
	})
}

// Space says what to do with the disk under a range of a file.
type Space struct {
	Offset, Length int64
	// Punch makes the range a hole, and Reserve then sets disk aside for it.
	Punch, Reserve bool
	Stamp          int64
}

// Space carries out s on the objects that hold a part of its range. They keep
// their lengths.
func (c *Client) Space(ctx context.Context, f File, s Space) ([]State, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if s.Offset < 0 || s.Length < 0 {
		return nil, wire.Errorf(syscall.EINVAL, "offset %d or length %d is negative", s.Offset, s.Length)
	}
	if s.Offset > wire.MaxFileSize-s.Length {
		return nil, wire.Errorf(syscall.EFBIG, "%d bytes at offset %d would pass the largest file size", s.Length, s.Offset)
	}
	return gather(f.objectsIn(s.Offset, s.Offset+s.Length), func(index int) (*wire.ObjectState, error) {
		start, end := f.Map.ObjectSize(index, s.Offset), f.Map.ObjectSize(index, s.Offset+s.Length)
		req := &wire.SpaceRequest{Object: f.toChange(index), Offset: start, Length: end - start, Punch: s.Punch, Reserve: s.Reserve, Stamp: s.Stamp}
		return exchange(ctx, c, f, index, mutating,
			func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
				req.Access = access
				return rpc.Call(ctx, p, wire.Space, req)
			})
	})
}

// Seek returns the offset of the next data, or of the next hole, at or after off.
// It returns size if there is none before that.
func (c *Client) Seek(ctx context.Context, f File, off, size int64, hole bool) (int64, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	if off < 0 {
		return 0, wire.Errorf(syscall.EINVAL, "offset %d is negative", off)
	}
	found, err := each(f.objectsIn(off, size), func(index int) (int64, error) {
		seek, from := c.seekObject, f.Map.ObjectSize(index, off)
		if f.Inode.Parity != nil {
			seek = c.seekWithParity
		}
		at, err := seek(ctx, f, index, from, hole)
		if err != nil || at < 0 || at >= f.Map.ObjectSize(index, size) {
			return size, err
		}
		return f.Map.FileSize(index, max(at, from)+1) - 1, nil
	})
	if err != nil {
		return 0, err
	}
	return slices.Min(append(found, size)), nil
}

// seekObject returns an offset in one object, or -1 if that has no more data.
func (c *Client) seekObject(ctx context.Context, f File, index int, off int64, hole bool) (int64, error) {
	req := &wire.SeekRequest{Object: f.Object(index), Offset: off, Hole: hole}
	reply, err := exchange(ctx, c, f, index, readOnly,
		func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.SeekReply, error) {
			req.Access = access
			return rpc.Call(ctx, p, wire.Seek, req)
		})
	return reply.GetOffset(), err
}

// gather is [each] for requests that are answered with a state.
func gather(objects []int, request func(index int) (*wire.ObjectState, error)) ([]State, error) {
	replies, err := each(objects, request)
	var states []State
	for i, reply := range replies {
		if reply != nil {
			states = addState(states, objects[i], reply)
		}
	}
	return states, err
}

// each makes a request to each object at once, the last on this goroutine. It
// waits for all, and returns their results and the error that came first.
func each[R any](objects []int, request func(index int) (R, error)) ([]R, error) {
	var (
		results = make([]R, len(objects))
		others  sync.WaitGroup
		failed  sync.Once
		first   error
	)
	for i, index := range objects {
		run := func() {
			var err error
			if results[i], err = request(index); err != nil {
				failed.Do(func() { first = err })
			}
		}
		if i < len(objects)-1 {
			others.Go(run)
		} else {
			run()
		}
	}
	others.Wait()
	return results, first
}
