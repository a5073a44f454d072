package damage

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// reviewInterval is the least time between two reviews of all records, and
	// reviewShare keeps those to a twentieth of the time.
	reviewInterval = 30 * time.Second
	reviewShare    = 20
)

// Reviews is what a [Reviewer] needs of the metadata server.
type Reviews interface {
	// Current is as in [Files]. It also has the records follow their files.
	Files
	// Amend passes the end of a review on to the records, unless the file has been truncated since.
	Amend(ctx context.Context, review Review) error
}

// A Reviewer finds out which damaged files are whole again. It looks at a file when
// that has changed, and at all now and then, since a copy can be repaired unnoticed.
type Reviewer struct {
	Records   *Records
	Reviews   Reviews
	Primaries Primaries

	allAt time.Time
}

// Run reviews the records that are due. One whose primary gives no answer stays as it is.
func (r *Reviewer) Run(ctx context.Context) error {
	if began := time.Now(); began.After(r.allAt) {
		r.Records.ReviewAll()
		defer func() { r.allAt = time.Now().Add(max(reviewInterval, reviewShare*time.Since(began))) }()
	}
	for _, name := range r.Records.takeDue() {
		if err := r.review(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reviewer) review(ctx context.Context, name uint64) error {
	review, ok := r.Records.Review(name)
	if !ok {
		return nil
	}
	places, objects := review.Damage, make([]*wire.Object, len(review.Damage))
	for i, d := range places {
		objects[i] = d.Object
	}
	current, err := r.Reviews.Current(ctx, objects)
	if err != nil {
		return err
	}
	review.Damage = nil
	for i, now := range current {
		if now == nil {
			return nil
		}
		at, damaged, err := r.look(ctx, &wire.Damage{Object: now, Offset: places[i].Offset})
		if err != nil {
			return ctx.Err()
		}
		if layer, _ := wire.SplitIndex(now.Index); layer == 0 {
			review.Generation, review.hasGeneration = now.Generation, true
		}
		if damaged {
			review.Damage = append(review.Damage, &wire.Damage{Object: now, Offset: at})
		}
	}
	return r.Reviews.Amend(ctx, review)
}

// look returns where an object is still damaged. A record has only one place of each
// object, so when that is whole, all the rest has to be read.
func (r *Reviewer) look(ctx context.Context, known *wire.Damage) (at int64, damaged bool, err error) {
	found, err := inspect(ctx, r.Primaries, known.Object.Group, []*wire.Damage{known})
	if at, damaged = found[idOf(known.Object)]; damaged || err != nil {
		return at, damaged, err
	}
	return verify(ctx, r.Primaries, known.Object)
}
