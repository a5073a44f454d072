package meta

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// pageQuotas bounds the quotas of one reply.
const pageQuotas = 256

func (s *Server) routeQuotas() {
	rpc.Handle(s.rpc, wire.SetQuota, s.setQuota)
	rpc.Handle(s.rpc, wire.GetQuota, s.getQuota)
	rpc.Handle(s.rpc, wire.ListQuotas, s.listQuotas)
	rpc.Handle(s.rpc, wire.Capacity, s.capacity)
	rpc.Handle(s.rpc, wire.StartDu, s.startDu)
	handle(s, wire.Allow, (*txn).allowGrowth)
}

func (s *Server) setQuota(ctx context.Context, req *wire.SetQuotaRequest) (*wire.Empty, error) {
	if req.Subject == nil || req.GetMaxBytes() < 0 || req.GetMaxFiles() < 0 {
		return nil, wire.Errorf(syscall.EINVAL, "a quota needs a user or a folder, and limits that are not negative")
	}
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		if req.Subject.Ino != 0 {
			return tx.limitFolder(req)
		}
		a := tx.ledger.open(accountID{uid: req.Subject.Uid})
		if a.Limited() {
			tx.ledger.limitedUsers--
		}
		if a.setLimits(req); a.Limited() {
			tx.ledger.limitedUsers++
		}
		tx.saveAccount(a)
		tx.appendState()
		return nil
	})
}

func (a *account) setLimits(req *wire.SetQuotaRequest) {
	assign(&a.MaxBytes, req.MaxBytes)
	assign(&a.MaxFiles, req.MaxFiles)
}

func (tx *txn) limitFolder(req *wire.SetQuotaRequest) error {
	dir, err := tx.folder(req.Subject.Ino)
	if err != nil {
		return err
	}
	if dir.Nlink == 0 {
		return syscall.ENOENT
	}
	a := tx.ledger.toppedBy(dir)
	if a == nil {
		outer, err := tx.treeOf(dir)
		if err != nil || req.GetMaxBytes() == 0 && req.GetMaxFiles() == 0 {
			return err
		}
		// An inode number is one that is handed out only once.
		a = tx.ledger.open(accountID{tree: tx.super.NextIno})
		tx.super.NextIno++
		if a.Folder, a.Outer, a.Counting = dir.Ino, outer, dir.Size > 0; a.Counting {
			tx.ledger.uncounted[a.Tree] = struct{}{}
		}
		tx.tag(dir, a.Tree)
	}
	if a.setLimits(req); !a.Limited() {
		tx.ledger.clear(a)
	}
	tx.saveAccount(a)
	tx.appendState()
	return nil
}

// treeQuotas returns copies of the quotas of the trees that hold an inode.
func (tx *txn) treeQuotas(ino uint64) (list []*wire.Quota, err error) {
	n, err := tx.visible(ino)
	if err != nil {
		return nil, err
	}
	for a := range tx.ledger.around(n.Tree) {
		if a.Limited() {
			list = append(list, proto.CloneOf(a.Quota))
		}
	}
	return list, nil
}

func (s *Server) getQuota(ctx context.Context, subject *wire.QuotaSubject) (*wire.Quotas, error) {
	reply := &wire.Quotas{}
	err := s.run(ctx, 0, func(tx *txn) (err error) {
		tx.needs = tx.journal.Newest()
		switch a := tx.ledger.accounts[accountID{uid: subject.Uid}]; {
		case subject.Ino != 0:
			reply.List, err = tx.treeQuotas(subject.Ino)
		case tx.user != nil && !tx.root() && tx.user.UID != subject.Uid:
			err = wire.Errorf(syscall.EACCES, "a user key shows only its own user's quota: use the cluster key")
		case a == nil:
			reply.List = []*wire.Quota{{Uid: subject.Uid}}
		default:
			reply.List = []*wire.Quota{proto.CloneOf(a.Quota)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, s.finishQuotas(reply)
}

// listQuotas gives all users who own anything or have a limit, and then all limited folders.
func (s *Server) listQuotas(_ context.Context, req *wire.ListQuotasRequest) (*wire.Quotas, error) {
	if err := s.await(s.journal.Newest()); err != nil {
		return nil, err
	}
	reply, from := &wire.Quotas{}, ""
	if req.After != nil {
		from = idOf(req.After).key() + "\x00"
	}
	err := scan(s, quotaTable.key(), from, func(_ string, q *wire.Quota) bool {
		if q.Tree == 0 || q.Limited() {
			reply.List = append(reply.List, q)
		}
		return len(reply.List) < pageQuotas
	})
	if err != nil {
		return nil, err
	}
	return reply, s.finishQuotas(reply)
}

// finishQuotas adds the paths, and returns once all that the scans showed is durable.
func (s *Server) finishQuotas(reply *wire.Quotas) error {
	if err := s.addPaths(reply); err != nil {
		return err
	}
	return s.await(s.journal.Newest())
}

// addPaths drops the last quotas if their paths would make the reply too large.
func (s *Server) addPaths(reply *wire.Quotas) (err error) {
	room := pieceBytes
	for i, q := range reply.List {
		if room < 0 {
			reply.List = reply.List[:i]
			break
		}
		if q.Tree != 0 {
			if q.Path, err = s.folderPath(q.Folder); err != nil {
				return err
			}
			room -= len(q.Path)
		}
	}
	return nil
}

func (s *Server) capacity(ctx context.Context, req *wire.InodeRequest) (*wire.CapacityReply, error) {
	reply := &wire.CapacityReply{}
	err := s.run(ctx, 0, func(tx *txn) (err error) {
		reply.Quotas, err = tx.treeQuotas(req.Ino)
		return err
	})
	// A program may still be in a folder that has been deleted.
	if err == nil || errors.Is(err, syscall.ESTALE) {
		reply.Status, err = s.status(ctx, &wire.Empty{})
	}
	return reply, err
}
