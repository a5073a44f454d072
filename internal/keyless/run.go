package keyless

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// Most commands are short, so one that finds no room tries again for a little while. The
	// ranks of a job may all ask for their quota at once.
	busyPatience = 3 * time.Second
	busyPause    = 100 * time.Millisecond
)

// ErrOldMount is the error of a mount that has no such channel.
var ErrOldMount = errors.New("this mount is too old to run commands for a user with no key: ask an admin to upgrade pfsmount, or for a user key")

// Run starts a command on an open folder of a mount, and returns its output. The command
// runs until all of that is read, or the folder is closed.
func Run(ctx context.Context, folder *os.File, c *wire.Command) (io.Reader, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	body, err := proto.Marshal(c)
	if err != nil {
		return nil, err
	}
	o := &output{ctx: ctx, folder: folder}
	for limit := time.Now().Add(busyPatience); ; time.Sleep(rand.N(busyPause)) {
		if err := o.exchange(IoctlStart, body); !errors.Is(err, syscall.EBUSY) || time.Now().After(limit) {
			return o, cmp.Or(err, o.confirm())
		}
	}
}

// confirm lets a command begin that changes something. It fails with EROFS through a read-only mount.
func (o *output) confirm() error {
	token := o.reply.body
	if o.reply.body = nil; len(token) == 0 {
		return nil
	}
	return unix.Fsetxattr(int(o.folder.Fd()), wire.XattrConfirm, token, 0)
}

// An output reads what a command sends.
type output struct {
	ctx    context.Context
	folder *os.File
	buf    [FrameSize]byte
	reply  frame // whose body is what is left to read
	// failure is kept, since the mount tells of one only once.
	failure error
}

func (o *output) Read(p []byte) (int, error) {
	for len(o.reply.body) == 0 {
		switch {
		case o.failure != nil:
			return 0, o.failure
		case o.reply.flags&flagLast != 0:
			return 0, io.EOF
		}
		o.failure = o.exchange(IoctlRead, nil)
	}
	n := copy(p, o.reply.body)
	o.reply.body = o.reply.body[n:]
	return n, nil
}

// exchange makes one ioctl, and keeps its reply unless that is an error.
func (o *output) exchange(ioctl uintptr, body []byte) error {
	if err := o.ctx.Err(); err != nil {
		return err
	}
	frame{version: Version, body: body}.encode(&o.buf)
	switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, o.folder.Fd(), ioctl, uintptr(unsafe.Pointer(&o.buf))); errno {
	case 0:
	case unix.ENOTTY:
		return ErrOldMount
	default:
		return errno
	}
	reply, err := decode(o.buf[:])
	if err != nil {
		return err
	}
	if reply.code != 0 {
		return &wire.Error{Code: reply.code, Message: string(reply.body)}
	}
	o.reply = reply
	return nil
}
