package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/parity"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
)

// A degradedRead gets bytes of one object of a file with parity, from the others if it has to.
// Those objects never change, so what it reads of them at different moments belongs together.
type degradedRead struct {
	client *Client
	file   File
	haste  time.Duration
	// distrusted is an object that counts as unreadable, or -1.
	distrusted int
}

// readWithParity returns an empty state, which only the readers of shared files would look at.
func (t *transfer) readWithParity(m split.Message) (*wire.ObjectState, error) {
	return &wire.ObjectState{}, degradedRead{t.client, t.file, firstHaste, -1}.persist(t.ctx, m)
}

// Derive fills buf with the bytes that an object of a file with parity should have at an offset. It reads only the others.
func (c *Client) Derive(ctx context.Context, f File, index int, off int64, buf []byte) error {
	m := split.Message{Object: index, Runs: []split.Run{{Offset: off, Length: int64(len(buf)), Count: 1}}, Bufs: [][]byte{buf}}
	return degradedRead{c, f, firstHaste, index}.persist(ctx, m)
}

// persist waits, as any request does, while too many servers are away.
func (d degradedRead) persist(ctx context.Context, m split.Message) error {
	left := d.client.timeout
	if start, ok := ctx.Value(startKey{}).(time.Duration); ok {
		left = max(left-(clock()-start), LastChance(d.client.timeout))
	}
	began := time.Now()
	return rpc.Retry(ctx, began.Add(left), func() error {
		// If all servers are slow, it is no use to leave one for another.
		d.haste = max(firstHaste, min(time.Since(began), left-time.Since(began)))
		err := d.read(ctx, m)
		if err != nil {
			noteSetback(ctx)
		}
		return err
	})
}

// replaceable reports whether other objects may make up for a failure.
func replaceable(err error) bool { return rpc.Temporary(err) || errors.Is(err, ErrUnreadable) }

func (d degradedRead) read(ctx context.Context, m split.Message) error {
	own := d.fetch(ctx, m)
	if !replaceable(own) {
		return own
	}
	joined := buffer.Get(m.Len())
	defer joined.Free()
	failures, err := d.derive(ctx, m, joined.Bytes)
	if err == nil && len(failures) > 0 {
		err = d.readInParts(ctx, m, joined.Bytes, append(failures, own))
	}
	if err != nil {
		return err
	}
	rest := joined.Bytes
	for _, buf := range m.Bufs {
		rest = rest[copy(buf, rest):]
	}
	m.Finish(len(joined.Bytes))
	return nil
}

func errUnfinished(n *wire.Inode) error {
	return unreadable{wire.Errorf(syscall.EIO, "the parity of inode %d was never finished", n.Ino)}
}

// fetch reads the message's own object.
func (d degradedRead) fetch(ctx context.Context, m split.Message) error {
	switch start, _ := m.Span(); {
	case d.file.Inode.IsUnfinished(m.Object):
		return errUnfinished(d.file.Inode)
	case start >= d.file.Inode.EndOf(m.Object):
		m.Finish(0)
		return nil
	case m.Object == d.distrusted:
		return unreadable{wire.Errorf(syscall.EIO, "object %d of inode %d is damaged", m.Object, d.file.Inode.Ino)}
	}
	return d.client.hastily(ctx, d.file, m.Object, d.haste, func(ctx context.Context, f File) error {
		f.Steady = true
		_, err := (&transfer{client: d.client, ctx: ctx, file: f}).read(m)
		return err
	})
}

// derive computes the message's bytes from other objects. If too few can be read, it returns why each of the rest can't.
func (d degradedRead) derive(ctx context.Context, m split.Message, out []byte) (failures []error, err error) {
	n := d.file.Inode
	code, err := parity.CodeOf(n.Scheme())
	if err != nil {
		return nil, err
	}
	ready, promised := d.client.derived.claim(n, m, d.client.avoids)
	if ready.copyTo(ctx, out) {
		return nil, nil
	}
	wanted := map[int][]byte{m.Object: out}
	for index, p := range promised {
		wanted[index] = p.buf.Bytes
		defer func() { p.settle(err == nil && len(failures) == 0) }()
	}

	row := make([][]byte, n.Scheme().Objects())
	var untried []int
	for index := range row {
		if index != m.Object {
			untried = append(untried, index)
		}
	}
	for lacking := len(n.Groups); lacking > 0; {
		if len(untried) == 0 {
			return failures, nil
		}
		batch := untried[:min(lacking, len(untried))]
		untried = untried[len(batch):]
		for _, index := range batch {
			shard := buffer.Get(len(out))
			defer shard.Free()
			row[index] = shard.Bytes
		}
		results, _ := each(batch, func(index int) (error, error) {
			return d.fetch(ctx, split.Message{Object: index, Runs: m.Runs, Bufs: [][]byte{row[index]}}), nil
		})
		for i, failure := range results {
			switch {
			case failure == nil:
				lacking--
			case replaceable(failure):
				row[batch[i]], failures = nil, append(failures, failure)
			default:
				return nil, failure
			}
		}
	}
	return nil, code.Derive(row, wanted)
}

// readInParts is for a message that too many objects have failed. Those that are damaged
// may be so in different places, and then each part has enough of them.
func (d degradedRead) readInParts(ctx context.Context, m split.Message, out []byte, failures []error) error {
	redundant := d.file.Inode.Scheme().Redundant
	damaged := slices.DeleteFunc(slices.Clone(failures), rpc.Temporary)
	first, second, divisible := m.Halves(out, blocksum.Size)
	switch {
	case divisible && len(failures)-len(damaged) <= redundant:
		if err := d.read(ctx, first); err != nil {
			return err
		}
		return d.read(ctx, second)
	case len(damaged) > redundant:
		return fmt.Errorf("parity can't make up for %d damaged objects: %w", len(damaged), damaged[0])
	}
	return fmt.Errorf("parity can't make up for %d objects: %w", len(failures), failures[slices.IndexFunc(failures, rpc.Temporary)])
}

// seekWithParity is seekObject, but it may take a hole for data if the object's server is away.
func (c *Client) seekWithParity(ctx context.Context, f File, index int, off int64, hole bool) (int64, error) {
	at, err := c.seekHastily(ctx, f, index, off, hole)
	switch end := f.Inode.EndOf(index); {
	case !replaceable(err):
		return at, err
	case hole:
		return end, nil
	default:
		if at = c.SkipHoles(ctx, f, index, off); at >= end {
			return -1, nil
		}
		return at, nil
	}
}

func (c *Client) seekHastily(ctx context.Context, f File, index int, off int64, hole bool) (at int64, _ error) {
	switch past := off >= f.Inode.EndOf(index); {
	case f.Inode.IsUnfinished(index):
		return 0, errUnfinished(f.Inode)
	case past && hole:
		return off, nil
	case past:
		return -1, nil
	}
	err := c.hastily(ctx, f, index, firstHaste, func(ctx context.Context, f File) (err error) {
		at, err = c.seekObject(ctx, f, index, off, hole)
		return err
	})
	return at, err
}

// SkipHoles returns how far from an offset an object of a file with parity is sure to have only
// zeros, by what the others say. Where as many objects as hold data have holes, all have zeros.
func (c *Client) SkipHoles(ctx context.Context, f File, index int, off int64) int64 {
	scheme := f.Inode.Scheme()
	var others []int
	for other := range scheme.Objects() {
		if other != index {
			others = append(others, other)
		}
	}
	holeEnds, _ := each(others, func(other int) (int64, error) {
		switch at, err := c.seekHastily(ctx, f, other, off, false); {
		case err != nil:
			return off, nil
		case at < 0:
			return wire.MaxFileSize, nil
		default:
			return max(at, off), nil
		}
	})
	slices.Sort(holeEnds)
	return holeEnds[len(holeEnds)-scheme.Data]
}
