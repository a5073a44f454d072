package undelete

import (
	"cmp"
	"context"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/find"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// Rights are those of whoever a command is for.
type Rights interface {
	find.Rights
	MayEnter(dir *wire.Inode, xattrs *wire.Xattrs) bool
	// Owns reports whether the caller may act as an inode's owner.
	Owns(*wire.Inode) bool
}

// A Request has what a command needs.
type Request struct {
	Files  *files.Namespace
	Trash  *trash.Bin
	Quotas *quota.Quotas
	Rights Rights
	Share  find.Share
	// Covered has the inodes on which the caller has other mounts. They are not entered.
	Covered []uint64
	Out     jobs.Output
}

// A command is one run.
type command struct {
	Request
	top        *folder
	restoredAt int64 // as in package trash
	// denied is set once the caller could not enter or list a folder on the way to the path.
	denied bool

	// next has the counts, and the outcomes that have not been sent yet.
	next   wire.TrashReport
	sentAt time.Time
	heard  uint64 // how many changes the reader is known to have been told of
}

// Run runs a command that has passed its check, from a folder.
func (r Request) Run(ctx context.Context, dir uint64, asked *wire.Command) (err error) {
	c := &command{Request: r}
	r.Files.Inodes.Keyspace().Locked(func() { c.restoredAt = r.Trash.RestoredAt() })
	if c.top, err = c.open(ctx, &folder{}, dir); c.top == nil {
		return cmp.Or[error](err, syscall.ENOENT)
	}
	if err := c.sendAndWait(); err != nil {
		return err
	}
	switch action := asked.GetTrash().Action.(type) {
	case *wire.TrashCommand_List:
		err = c.list(ctx, asked.Names(), action.List.GetAll())
	case *wire.TrashCommand_Restore:
		err = c.restore(ctx, asked.Names(), cmp.Or(action.Restore, &wire.TrashRestore{}))
	case *wire.TrashCommand_Empty:
		err = c.empty(ctx, asked.Names())
	case *wire.TrashCommand_Set:
		err = c.set(ctx, asked.Names(), cmp.Or(action.Set, &wire.TrashSet{}))
	}
	// Whatever has been done is made durable and counted, also if the command has failed.
	return cmp.Or(err, r.Files.Inodes.Keyspace().Flush(), c.send())
}

func (c *command) fail(path string, err error) {
	message := strings.ToValidUTF8(err.Error(), "?")
	c.next.Failures = append(c.next.Failures, &wire.Failure{Name: []byte(path), Code: uint32(wire.CodeOf(err)), Message: message})
}

// report sends the outcomes if it is time to. After a page's worth of changes it waits for the reader, so
// that the command stops soon after its caller does.
func (c *command) report() error {
	const interval = 100 * time.Millisecond
	switch {
	case c.next.Done-c.heard >= inodes.PageEntries:
		return c.sendAndWait()
	case len(c.next.Entries)+len(c.next.Failures) >= reportEntries, time.Since(c.sentAt) > interval:
		return c.send()
	}
	return nil
}

// reportEntries keeps a report small, however long its paths are.
const reportEntries = 32

func (c *command) send() error {
	_, err := protodelim.MarshalTo(c.Out, &c.next)
	c.next.Entries, c.next.Failures, c.sentAt = nil, nil, time.Now()
	return err
}

func (c *command) sendAndWait() error {
	if err := c.send(); err != nil {
		return err
	}
	c.heard = c.next.Done
	return c.Out.AwaitPull()
}
