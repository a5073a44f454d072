package access

import (
	"errors"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
)

func TestRequestsAreHeldToWhatLinuxAllows(t *testing.T) {
	ns, me := filestest.New(t), &auth.User{UID: 7, GIDs: []uint32{7}}
	mine := func(n *wire.Inode) { n.Uid = me.UID }
	tmp, private := ns.Make(wire.RootIno, "tmp", syscall.S_IFDIR|0o1777), ns.Make(wire.RootIno, "private", syscall.S_IFDIR|0o700)
	own, others := ns.Make(tmp.Ino, "own", syscall.S_IFREG|0o400, mine), ns.Make(tmp.Ino, "others", syscall.S_IFREG|0o644)
	hidden := ns.Make(private.Ino, "hidden", syscall.S_IFREG|0o666, mine)
	in := func(dir *wire.Inode, name string) *wire.Name { return &wire.Name{Dir: dir.Ino, Name: []byte(name)} }
	session := ns.Open(t.Context())
	for request, want := range map[proto.Message]error{
		&wire.LookupRequest{Name: in(tmp, "others")}:                                       nil,
		&wire.LookupRequest{Name: in(private, "hidden")}:                                   syscall.EACCES,
		&wire.AcquireRequest{Ino: hidden.Ino}:                                              syscall.EACCES,
		&wire.AcquireRequest{Ino: others.Ino, Rights: read, Opening: true}:                 nil,
		&wire.AcquireRequest{Ino: own.Ino, Want: wire.Want_WANT_WRITE}:                     syscall.EACCES,
		&wire.RemoveRequest{Name: in(tmp, "own")}:                                          nil,
		&wire.RemoveRequest{Name: in(tmp, "others")}:                                       syscall.EPERM,
		&wire.RenameRequest{From: in(tmp, "own"), To: in(tmp, "others")}:                   syscall.EPERM,
		&wire.LinkRequest{Ino: others.Ino, Name: in(tmp, "link")}:                          syscall.EPERM,
		&wire.CreateRequest{Name: in(tmp, "device"), Mode: syscall.S_IFCHR}:                syscall.EPERM,
		&wire.SetAttrRequest{Ino: own.Ino, Change: &wire.AttrChange{Mode: new(uint32(0))}}: nil,
		&wire.SetAttrRequest{Ino: own.Ino, Change: &wire.AttrChange{Uid: new(uint32(0))}}:  syscall.EPERM,
		&wire.Empty{}: syscall.EPERM,
	} {
		err := ns.Files.Run(t.Context(), session, func(tx *files.Tx) error {
			tx.User = me
			_, err := Run(tx, auth.Key{}, request, func(*files.Tx, proto.Message) (*wire.Empty, error) { return &wire.Empty{}, nil })
			return err
		})
		if !errors.Is(err, want) {
			t.Errorf("%T %v gave %v, want %v", request, request, err, want)
		}
	}
}
