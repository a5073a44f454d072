// Package sweeper purges what an I/O server's quarantine no longer needs to keep.
package sweeper

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
)

const (
	// The wait between sweeps doubles from firstWait to usualWait, and starts again
	// when entries come or go. It is longer if sweeps that purge nothing are slow.
	firstWait   = time.Second
	usualWait   = 30 * time.Second
	longestWait = 10 * time.Minute
	// ownersPage bounds the objects of one question to the metadata server.
	ownersPage = 512
)

// Entries is a [quarantine.Area].
type Entries interface {
	List(after quarantine.Version, limit int) ([]quarantine.Entry, error)
	Purge(...quarantine.Version) error
	Totals() (count, bytes int64)
}

// Evidence is what a sweep may ask of the cluster.
type Evidence interface {
	Owners(context.Context, *wire.OwnersRequest) (*wire.OwnersReply, error)
	// Verify reports whether the primary has read and checked all of an object up to its end.
	Verify(context.Context, *wire.Object) (whole bool, err error)
	Close()
}

// A Sweeper purges the entries whose files are gone, and those that a verified live
// object has replaced. Every other entry stays: an error or an unknown owner is no
// evidence, and a file that has lost bytes may yet be recovered from it. An entry that is
// held stays until its file is gone, since the live object may be whole only by a guess.
type Sweeper struct {
	Entries Entries
	// Connect is called for each sweep, so that an empty quarantine holds no connection.
	Connect func() Evidence
	Log     *zap.Logger

	failing logonce.Spell
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	ticker := time.NewTicker(firstWait)
	defer ticker.Stop()
	var (
		known int64 // the entries that the last sweep saw and kept
		wait  time.Duration
		due   time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		count, _ := s.Entries.Totals()
		if count != known {
			known, wait, due = count, 0, time.Time{}
		}
		if count == 0 || time.Now().Before(due) {
			continue
		}
		began := time.Now()
		if err := s.sweep(ctx); err == nil {
			s.failing.End()
		} else if ctx.Err() == nil && s.failing.Begin(err) {
			s.Log.Info("can't tell yet whether all of the quarantine is needed", zap.Error(err))
		}
		wait = min(max(2*wait, firstWait), usualWait)
		due = time.Now().Add(min(max(wait, 4*time.Since(began)), longestWait))
	}
}

// sweep goes through all entries once. A failure ends only its group's share.
func (s *Sweeper) sweep(ctx context.Context) (failure error) {
	evidence := s.Connect()
	defer evidence.Close()
	for after := (quarantine.Version{}); ctx.Err() == nil; {
		page, err := s.Entries.List(after, ownersPage)
		if err != nil || len(page) == 0 {
			return errors.Join(failure, err)
		}
		group := page[0].Group
		page = slices.DeleteFunc(page, func(q quarantine.Entry) bool { return q.Group != group })
		after = page[len(page)-1].Version
		if err := s.sweepPage(ctx, evidence, group, page); err != nil {
			failure = fmt.Errorf("group %d: %w", group, err)
			after = quarantine.Version{Group: group, Name: format.Name{Ino: math.MaxUint64, Index: math.MaxUint32}, Number: math.MaxUint64}
		}
	}
	return ctx.Err()
}

func (s *Sweeper) sweepPage(ctx context.Context, evidence Evidence, group uint32, page []quarantine.Entry) error {
	req := &wire.OwnersRequest{Group: group}
	for _, q := range page {
		req.Objects = append(req.Objects, &wire.Object{Ino: q.Ino, Index: q.Index})
	}
	reply, err := evidence.Owners(ctx, req)
	if err != nil {
		return err
	}
	if len(reply.Owners) != len(page) {
		return fmt.Errorf("the metadata server named %d owners for %d objects", len(reply.Owners), len(page))
	}
	var gone []quarantine.Version
	for i, owner := range reply.Owners {
		if owner.Ownership == wire.Ownership_OWNERSHIP_GONE {
			gone = append(gone, page[i].Version)
		}
	}
	if err := Purge(s.Entries, s.Log, gone, "its file is gone"); err != nil {
		return err
	}
	for i, owner := range reply.Owners {
		live := successor(page[i], owner)
		if live == nil {
			continue
		}
		whole, err := evidence.Verify(ctx, live)
		if err == nil && whole {
			err = Purge(s.Entries, s.Log, []quarantine.Version{page[i].Version}, "the live object is whole")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// successor returns the live object that can take an entry's place, or nil. Where the
// inode's own end can be behind, as after a restore, the object's end covers all that
// the entry has and no truncation has cut off.
func successor(q quarantine.Entry, owner *wire.Owner) *wire.Object {
	o := owner.Object
	if q.Held || owner.Ownership != wire.Ownership_OWNERSHIP_LIVE || o == nil || q.Generation > o.Generation {
		return nil
	}
	length := q.Length
	switch {
	case q.Headerless:
		// Its length includes reserved disk, and nothing says which cuts it has had.
		length = min(length, max(o.Size, 1))
	case q.Generation < o.Generation:
		// It has missed a cut, which may be forgotten by now, and which left the end as far as the object was written.
		length = 0
	case owner.ExactEnd:
		// A copy that has missed a cut takes the generation from the next write, and stays too long.
		length = 0
	}
	return &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: o.Generation, Cuts: o.Cuts, End: max(o.End, length)}
}

// Purge deletes entries, and leaves a line in the log for each, since its bytes are gone for good.
func Purge(entries Entries, log *zap.Logger, versions []quarantine.Version, why string) error {
	if err := entries.Purge(versions...); err != nil {
		return err
	}
	for _, v := range versions {
		log.Info("purged an object from the quarantine", zap.String("because", why),
			zap.Uint64("inode", wire.InodeOfName(v.Ino)), zap.Uint32("index", v.Index), zap.Uint64("entry", v.Number))
	}
	return nil
}
