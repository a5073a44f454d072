package object

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// doChores returns the chores whose effect is now durable.
func (s *Server) doChores(ctx context.Context, chores []*wire.Chore) (done []*wire.Chore) {
	// Deletes come first: they free the disk that a cut may need.
	done = s.doBatch(chores, true, s.store.Delete)
	done = append(done, s.doBatch(chores, false, s.store.Advance)...)
	if len(done) == 0 {
		sleep(ctx, beatPause) // they will all be given again
	}
	return done
}

func (s *Server) doBatch(chores []*wire.Chore, deletes bool, do func([]*wire.Object) []error) (done []*wire.Chore) {
	var batch []*wire.Chore
	var objects []*wire.Object
	for _, chore := range chores {
		if chore.Delete == deletes {
			batch, objects = append(batch, chore), append(objects, chore.Objects...)
		}
	}
	errs := do(objects)
	for _, chore := range batch {
		var failure error
		for range chore.Objects {
			failure, errs = cmp.Or(failure, errs[0]), errs[1:]
		}
		if failure != nil {
			s.config.Log.Error("a chore failed", zap.Uint64("inode", chore.Ino), zap.Bool("delete", deletes), zap.Error(failure))
		} else {
			done = append(done, chore)
		}
	}
	return done
}
