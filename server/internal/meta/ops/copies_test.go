package ops

import (
	"errors"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

func TestWhoMayLowerCopies(t *testing.T) {
	const owner, other, private, shared = 1001, 1002, syscall.S_IFDIR | 0o755, syscall.S_IFDIR | 0o775
	for name, c := range map[string]struct {
		key     *auth.User
		uid     *uint32
		mode    uint32
		allowed bool
	}{
		"the owner's key, on a machine with other numbers": {&auth.User{UID: owner}, new(uint32(other)), shared, true},
		"another's key that claims to be root":             {&auth.User{UID: other}, new(uint32(0)), shared, false},
		"another, in a mount with root's user key":         {&auth.User{}, new(uint32(other)), shared, false},
		"an older client with root's user key":             {&auth.User{}, nil, shared, true},
		"an older mount, in a private folder":              {nil, nil, private, true},
		"an older mount, in a shared folder":               {nil, nil, shared, false},
		"an older mount, on a new file":                    {nil, nil, syscall.S_IFREG | 0o664, true},
	} {
		tx := &files.Tx{Tx: &txn.Tx{User: c.key}}
		n, req := &wire.Inode{Mode: c.mode, Uid: owner, Layout: &wire.Layout{MinCopies: 2}}, &wire.SetLayoutRequest{Uid: c.uid}
		for _, lower := range []layout.Layout{{}, {Copies: 3}} {
			if err := checkFewerCopies(tx, n, lower, req, true); (err == nil) != c.allowed || err != nil && !errors.Is(err, syscall.EPERM) {
				t.Errorf("%s: going to %q gives %v", name, lower, err)
			}
		}
		if err := checkFewerCopies(tx, n, layout.Layout{Copies: 2, MinCopies: 2}, req, true); err != nil {
			t.Errorf("%s: the same copies give %v", name, err)
		}
	}
}
