package meta

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

// recover reads what the server keeps in memory from the store, and begins a new epoch.
func (s *Server) recover() error {
	label := s.config.Folder.Label()
	stored, err := s.store.Get(superTable.key())
	if err != nil {
		return err
	}
	fresh := stored == nil
	if fresh && label.Cluster != "" && label.Kind == folder.Standby {
		return fmt.Errorf("the database is empty, but %s has served a cluster: check --store, or restore from a backup", s.config.Folder.Path())
	}
	if fresh && label.Cluster != "" {
		return fmt.Errorf("%s has lost its namespace: restore the folder from a backup", s.config.Folder.Path())
	}
	s.super = &Super{Cluster: rand.Text(), MapVersion: 1, NextIno: wire.RootIno, NextSession: 1, NextServer: 1, NextGroup: 1, Format: wire.NewestFormat}
	if !fresh {
		if err := decode(superTable.key(), stored, s.super); err != nil {
			return err
		}
	}
	if cmp.Or(label.Cluster, s.super.Cluster) != s.super.Cluster {
		return fmt.Errorf("the namespace is that of another cluster than the label in %s names", s.config.Folder.Path())
	}
	if err := s.upgrader.labels.raise(s.super.Format); err != nil {
		return err
	}
	s.super.Epoch++
	s.newNames.reset(s.super.NextIno)
	s.leases = lease.New(s.firstSeq(), s.sendRecall)
	s.names.super = s.super
	if err := errors.Join(s.recoverCluster(), collect(s, rangeTable, &s.names.ranges), s.recoverSessions(), s.recoverRevocations(), s.recoverOrphans(), s.recoverLedger(), s.damage.recover(), s.inline.recover(s)); err != nil {
		return err
	}
	err = s.run(context.Background(), 0, func(tx *txn) error {
		if fresh {
			root := tx.newInode(syscall.S_IFDIR|0o755, s.config.RootUID, s.config.RootGID)
			root.Nlink, root.Parent = 2, root.Ino
		}
		tx.resumeNaming()
		tx.resumeSequence()
		tx.endRestore()
		tx.confirm()
		if err := tx.checkNotBehind(); err != nil {
			s.config.Log.Error("refusing to serve", zap.Error(err))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if label.Cluster != "" {
		return nil
	}
	label.Cluster = s.super.Cluster
	return s.config.Folder.SetLabel(label)
}

// firstSeq is above every lease seq of earlier epochs.
func (s *Server) firstSeq() uint64 { return s.super.Epoch << 40 }

func (s *Server) recoverSessions() error {
	err := scan(s, sessionTable.key(), "", func(key string, record *wire.OpenSessionRequest) bool {
		s.addSession(keyNumber(key, 0), record).reclaiming = true
		return true
	})
	if s.reclaiming = len(s.sessions); s.reclaiming == 0 {
		close(s.reclaimed)
	}
	return errors.Join(err, scan(s, answerTable.key(), "", func(key string, answer *Answer) bool {
		if owner := s.sessions[keyNumber(key, 0)]; owner != nil {
			owner.slots[uint32(keyNumber(key, 1))] = &slot{number: answer.Number, reply: answer.Reply}
		}
		return true
	}))
}

func (s *Server) recoverOrphans() error {
	return scan(s, orphanTable.key(), "", func(key string, _ *wire.Empty) bool {
		s.orphans.add(keyNumber(key, 0), time.Now())
		return true
	})
}
