package trash

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// maxKnownFolders bounds the memory of a policy. A way up that is longer still is taken for a cycle.
const maxKnownFolders = 64 << 10

// A policy finds for how long each folder keeps what is removed from it. A time is stored only where
// it was set, so it holds at once for all the folders below, old and new.
//
// It remembers the folders that it has passed, so that a removal seldom has to read another inode. It
// observes them, and forgets all when one is moved or given another time. The DB's lock guards it.
type policy struct{ known map[uint64]knownFolder }

type knownFolder struct {
	// parent and stored are as the inode had them.
	parent uint64
	stored uint32
	keep   wire.Keep
}

// keepOf returns the time of a folder that the attempt has neither moved nor given a time.
func (p *policy) keepOf(tx *inodes.Tx, dir *wire.Inode) (keep wire.Keep, err error) {
	var way []*wire.Inode
	for {
		if known, ok := p.known[dir.Ino]; ok {
			keep = known.keep
			break
		}
		way = append(way, dir)
		var set bool
		if keep, set = dir.OwnKeep(); set || dir.Ino == wire.RootIno {
			break
		}
		if dir, err = tx.Read(dir.Parent); txn.IsRetry(err) {
			return 0, err
		} else if err != nil || len(way) == maxKnownFolders {
			return wire.DefaultKeep, nil // damage above must neither stop a removal nor make it final
		}
	}
	if len(p.known)+len(way) > maxKnownFolders {
		clear(p.known)
		return keep, nil // a folder may be known only together with those that it inherits from
	}
	for _, n := range way {
		p.known[n.Ino] = knownFolder{n.Parent, n.TrashKeep, keep}
	}
	return keep, nil
}

// Stored implements [inodes.Observer].
func (p *policy) Stored(_ *txn.Tx, n *wire.Inode, _ inodes.Usage) {
	if !n.IsDir() {
		return
	}
	if known, ok := p.known[n.Ino]; ok && (known.parent != n.Parent || known.stored != n.TrashKeep) {
		clear(p.known)
	}
}

// Deleted implements [inodes.Observer]. No other folder gets that number.
func (*policy) Deleted(*txn.Tx, *wire.Inode) {}
