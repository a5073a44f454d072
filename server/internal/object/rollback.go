package object

import (
	"errors"
	"fmt"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// beginHistory stores the progress that a registration has asked for.
func (s *Server) beginHistory(req *wire.RegisterRequest, progress uint64) error {
	outdated := progress > req.History.Progress+1
	if req.Ready && !outdated {
		return nil
	}
	if outdated {
		s.config.Log.Warn("the data folder is an older copy of this server's: what it may lack is copied from other servers, or else gives EIO, and pfs status counts it",
			zap.String("dir", s.config.Folder.Path()))
	}
	switch err := s.history.Begin(progress); {
	case !outdated && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)):
		// Only a server that is registered gets the deletes that free its disk.
		s.noteUnstored(err)
	case err != nil:
		return fmt.Errorf("data folder %s: %w", s.config.Folder.Path(), err)
	case req.Ready:
		return wire.Failf(wire.CodeUnavailable, "the metadata server has yet to hear of the folder's new progress")
	}
	return nil
}

// hear takes the metadata server's sequence. A folder counts as current up to there by
// the map that it has stored, so one that could not store the latest stays where it is.
func (s *Server) hear(sequence uint64) {
	if s.unsaved.Err() != nil {
		sequence = min(sequence, s.history.Report().Sequence)
	}
	s.history.Hear(sequence, s.epoch)
}

func (s *Server) noteUnstored(err error) {
	if err != nil && s.unstored.Begin(err) {
		s.config.Log.Warn("can't store the folder's history", zap.Error(err))
	} else if err == nil && s.unstored.End() {
		s.config.Log.Info("the folder's history is stored again")
	}
}

// endHistory takes the outcome of closing the store.
func (s *Server) endHistory(err error) error {
	if err == nil {
		s.noteUnstored(s.history.Stop())
	}
	return errors.Join(err, s.history.Close())
}
