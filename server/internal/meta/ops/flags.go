package ops

import (
	"bytes"
	"cmp"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/sessions"
)

// setFlags first ends every lease, so that all earlier writes are committed and each later one
// has to ask. That includes the caller's read lease: the pages of an immutable file are mapped
// under one, and a store in them could not be recalled once the flag has gone.
func (s *Service) setFlags(tx *files.Tx, req *wire.SetFlagsRequest) (*wire.ChangeReply, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	if err := namespace.CheckFlags(n, req.Flags); err != nil {
		return nil, err
	}
	if req.Flags != 0 && s.Cluster.Super().Format < wire.FlagsFormat {
		return nil, wire.ErrFlagsFormat
	}
	if err := tx.Call.Recall(sessions.Change{Inode: n, RecallsOwn: true}); err != nil {
		return nil, err
	}
	if err := tx.Settle(n); err != nil {
		return nil, err
	}
	n.Flags = req.Flags
	tx.Inodes.Touch(n)
	return &wire.ChangeReply{Subject: s.Views.Free(tx, n, false)}, nil
}

// wantUnderFlags returns the lease to look for. A client that knows of flags gets a read lease
// in place of a refusal, and can then refuse its own writes until the flags change.
func wantUnderFlags(n *wire.Inode, req *wire.AcquireRequest) (wire.Want, error) {
	err := namespace.CheckDespite(n, req.Despite)
	switch {
	case err == nil || req.Want < wire.Want_WANT_WRITE:
		return req.Want, nil
	case req.Despite == 0:
		return req.Want, err
	}
	return wire.Want_WANT_READ, nil
}

// checkFlagsOfCommit holds the writer of a file with flags to adding bytes at its end.
func checkFlagsOfCommit(tx *files.Tx, n *wire.Inode, req *wire.CommitRequest) error {
	if n.Flags == 0 {
		return nil
	}
	stored, err := tx.Inodes.InlineData(n)
	if err != nil {
		return err
	}
	switch c := cmp.Or(req.Change, &wire.AttrChange{}); {
	case c.Mode != nil, c.Uid != nil, c.Gid != nil, c.Atime != nil, req.Data != nil && !extends(req.Data, stored, n.Size):
		return namespace.CheckUnflagged(n)
	case c.GetSize() > n.Size:
		return namespace.CheckMutable(n)
	}
	return nil
}

// extends reports whether inline content keeps all of a file of that size, which is zeros past
// what is stored.
func extends(content, stored []byte, size int64) bool {
	rest, ok := bytes.CutPrefix(content[:min(int64(len(content)), size)], stored)
	return ok && len(bytes.TrimLeft(rest, "\x00")) == 0
}
