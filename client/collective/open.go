package collective

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout/datatype"
)

// Open opens a file on every rank of comm, as [client.Client.OpenFile] does. It is
// collective. The ranks may each have a client of the same cluster, or share one.
// They must all pass the same name and flag, which can't have O_APPEND.
//
// Rank 0 alone creates the file, with its own perm and opts, which must let the
// others open it. Once all have, rank 0 truncates it if flag says so, and shares the
// size. Only then does Open return, so no rank's write can come before that. A file
// that was created stays if Open fails.
func Open(ctx context.Context, comm Comm, c *client.Client, name string, flag int, perm fs.FileMode, opts ...client.OpenOption) (*File, error) {
	if comm == nil {
		return nil, pathError("open", name, invalid("the communicator is nil"))
	}
	f := &File{comm: comm, name: name, budget: roundBudget}
	err := f.open(&call{ctx: ctx, comm: comm, op: opOpen}, c, flag, perm, opts)
	if err != nil {
		if f.file != nil {
			_ = f.file.Close() // nothing was written
		}
		return nil, pathError("open", name, err)
	}
	return f, nil
}

func (f *File) open(c *call, cl *client.Client, flag int, perm fs.FileMode, opts []client.OpenOption) error {
	leader := f.comm.Rank() == 0
	flags, err := c.share(checkOpen(cl, flag), int64(flag))
	if err != nil {
		return err
	}
	names, err := c.exchange(nil, c.toAll([]byte(f.name)))
	if err != nil {
		return err
	}
	for rank, name := range names {
		if string(name) != string(names[0]) || flags[rank][0] != flags[0][0] {
			return &RankError{rank, invalid("it opens %q with the flags %#x, but rank 0 opens %q with %#x",
				name, flags[rank][0], names[0], flags[0][0])}
		}
	}

	var ino int64
	if leader {
		ino, err = f.attach(c.ctx, cl, flag&^os.O_TRUNC, perm, opts)
	}
	opened, err := c.share(err, ino, rand.Int64())
	if err != nil {
		return err
	}
	f.id = uint64(opened[0][1])

	if !leader {
		ino, err = f.attach(c.ctx, cl, flag&^(os.O_CREATE|os.O_EXCL|os.O_TRUNC), 0, nil)
		if err == nil && ino != opened[0][0] {
			err = invalid("the name leads to another file than on rank 0: it was replaced, or the clusters differ")
		}
	}
	if err := c.agree(err); err != nil {
		return err
	}

	var size int64
	if leader && flag&os.O_TRUNC != 0 {
		err = f.file.WithContext(c.ctx).Truncate(0)
	} else if leader {
		size, err = f.currentSize(c.ctx)
	}
	sizes, err := c.share(err, size)
	if err != nil {
		return err
	}
	f.size.Store(sizes[0][0])
	return f.shareDomains(c)
}

func checkOpen(cl *client.Client, flag int) error {
	switch {
	case cl == nil:
		return invalid("the client is nil")
	case flag&os.O_APPEND != 0:
		return invalid("O_APPEND is not supported: write at the offset that Size returns")
	case flag&os.O_TRUNC != 0 && flag&(os.O_WRONLY|os.O_RDWR) == 0:
		return invalid("O_TRUNC needs O_WRONLY or O_RDWR")
	}
	return nil
}

// attach opens this rank's own handle, and returns the file's inode number.
func (f *File) attach(ctx context.Context, cl *client.Client, flag int, perm fs.FileMode, opts []client.OpenOption) (ino int64, err error) {
	if f.file, err = cl.OpenFile(ctx, f.name, flag, perm, opts...); err != nil {
		return 0, err
	}
	info, err := f.file.WithContext(ctx).Stat()
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		return 0, syscall.EISDIR
	}
	v, err := newView(f.file, 0, datatype.Byte, datatype.Byte)
	f.view.Store(v)
	return int64(info.Sys().(*syscall.Stat_t).Ino), err
}

// shareDomains derives the domains from the layout that rank 0 sees. That of an
// empty file can change, and ranks must not differ about it.
func (f *File) shareDomains(c *call) error {
	var (
		pattern []int64
		failure error
	)
	if f.comm.Rank() == 0 {
		l, err := f.file.WithContext(c.ctx).Layout()
		pattern, failure = append([]int64{int64(l.StripeCount)}, stripeUnits(l)...), err
	}
	all, err := c.share(failure, pattern...)
	if err == nil {
		f.domains = newDomains(f.comm.Size(), int(all[0][0]), all[0][1:])
	}
	return err
}
