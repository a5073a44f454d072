package heartbeat

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// beginHistory stores the progress that a registration has asked for.
func (l *Link) beginHistory(req *wire.RegisterRequest, progress uint64) error {
	outdated := progress > req.History.Progress+1
	if req.Ready && !outdated {
		return nil
	}
	if outdated {
		l.config.Log.Warn("the data folder is an older copy of this server's: what it may lack is copied from other servers, or else gives EIO, and pfs status counts it",
			zap.String("dir", l.config.Folder.Path()))
	}
	switch err := l.history.Begin(progress); {
	case !outdated && watchdog.IsFull(err):
		// Only a server that is registered gets the deletes that free its disk.
		l.noteUnstored(err)
	case err != nil:
		return fmt.Errorf("data folder %s: %w", l.config.Folder.Path(), err)
	case req.Ready:
		return wire.Failf(wire.CodeUnavailable, "the metadata server has yet to hear of the folder's new progress")
	}
	return nil
}

// hear takes the metadata server's sequence. A folder counts as current up to there by
// the map that it has stored, so one that could not store the latest stays where it is.
func (l *Link) hear(sequence uint64) {
	if l.maps.Behind() {
		sequence = min(sequence, l.history.Report().Sequence)
	}
	l.history.Hear(sequence, l.epoch)
}

func (l *Link) noteUnstored(err error) {
	if err != nil && l.unstored.Begin(err) {
		l.config.Log.Warn("can't store the folder's history", zap.Error(err))
	} else if err == nil && l.unstored.End() {
		l.config.Log.Info("the folder's history is stored again")
	}
}
