package sessions

import (
	"cmp"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// maxHints bounds the folders that one session's hints tell apart.
const maxHints = 4096

// MinCopiesHints keep a file's minimum of copies through a client of the first release,
// which drops that field. Such a client migrates or replaces a file by making an unnamed one
// in the same folder, with the old layout but for the minimum. The minimum decides the new
// file's groups, and by the time that the client names the old file, the data is in them. So
// the new file gets the highest minimum among the files that the client has been shown in
// that folder.
//
// The hints are a record of what the client was told, so they also outlast a request that
// fails. They are nil for a client that states the minimum itself.
type MinCopiesHints struct {
	byFolder map[uint64]uint32
	// anywhere is the highest minimum of a file whose folder is not known.
	anywhere uint32
}

func hintsFor(req *wire.OpenSessionRequest) *MinCopiesHints {
	if req.Version != "" {
		return nil
	}
	return &MinCopiesHints{byFolder: map[uint64]uint32{}}
}

// noteReply notes the files that a reply gives names to.
func (h *MinCopiesHints) noteReply(request, reply proto.Message) {
	if h != nil {
		eachNamed(request, reply, h.note)
	}
}

// eachNamed calls note with each inode that a reply gives a name to, and its folder. Either may be nil.
func eachNamed(request, reply proto.Message, note func(dir, file *wire.View)) {
	switch reply := reply.(type) {
	case *wire.LookupReply:
		note(reply.GetDir(), reply.GetChild())
	case *wire.ReadDirReply:
		for _, entry := range reply.GetEntries() {
			note(reply.Dir, entry.View)
		}
	case *wire.ChangeReply:
		if create, ok := request.(*wire.CreateRequest); !ok || len(create.Name.GetName()) > 0 {
			note(cmp.Or(reply.GetToDir(), reply.GetDir()), reply.GetSubject())
		}
	}
}

func (h *MinCopiesHints) note(dir, file *wire.View) {
	minimum := file.GetInode().GetLayout().GetMinCopies()
	if minimum == 0 || dir == nil || !file.Inode.IsRegular() {
		return
	}
	if ino := dir.Inode.Ino; h.byFolder[ino] != 0 || len(h.byFolder) < maxHints {
		h.byFolder[ino] = max(h.byFolder[ino], minimum)
	} else {
		h.anywhere = max(h.anywhere, minimum)
	}
}

// MinimumOf returns the minimum that a new file needs if it is to take another's place, or 0.
func (h *MinCopiesHints) MinimumOf(req *wire.CreateRequest) uint32 {
	if h == nil || len(req.Name.GetName()) > 0 || !readFromFile(req.Layout.Value()) {
		return 0
	}
	return min(max(h.byFolder[req.Name.GetDir()], h.anywhere), req.Layout.Copies)
}

// readFromFile reports whether a layout has all the fields that only one which was read from a file is sure to have.
func readFromFile(l layout.Layout) bool {
	return l.Distribution != 0 && l.InlineSize != 0 && l.Copies != 0
}

// CheckDonor refuses a swap that would take a file's minimum away unasked. That is left
// only if the client saw the file before it had one, or before this server started.
func (h *MinCopiesHints) CheckDonor(n, donor *wire.Inode) error {
	if h == nil || max(donor.Layout.MinCopies, 1) >= min(n.Layout.MinCopies, donor.Layout.Copies) {
		return nil
	}
	h.anywhere = max(h.anywhere, n.Layout.MinCopies)
	return wire.Errorf(syscall.EBUSY, "the copy lacks the file's minimum of %d copies, which this older pfs does not know of: migrate it again", n.Layout.MinCopies)
}
