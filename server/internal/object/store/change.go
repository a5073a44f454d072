package store

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// maxJoiningLost bounds the pieces into which scattered writes split what a joiner still lacks.
const maxJoiningLost = 1024

// A change is one request to write, punch or reserve, while it has its object locked. It has
// the rules that depend on the request: which gaps are holes, and which bytes are lost.
type change struct {
	Request
	o *object
}

// update makes a change to an object, alone, and returns the state that it leaves.
func (s *Store) update(r Request, runs []*wire.Run, do func(change) error) (*wire.ObjectState, error) {
	o := s.lock(format.KeyOf(r.Object))
	defer o.unlock()
	if err := o.prepare(r, runs); err != nil {
		return nil, err
	}
	if err := o.mutate(func() error { return do(change{r, o}) }); err != nil {
		return nil, err
	}
	o.stamp = max(o.stamp, r.Stamp)
	state := o.state()
	state.Damaged = !r.Joining && (o.newlyLost && len(o.lost.Lost()) > 0 || o.Length < r.Object.End)
	o.newlyLost = false
	return state, nil
}

// keepingHeader calls do, and then writes the header if the tail has changed.
func (c change) keepingHeader(do func() error) error {
	o := c.o
	length, sum := o.Length, o.TailSum
	if err := do(); err != nil || o.Length == length && (o.TailSum == sum || o.Length == o.Synced) {
		return err
	}
	return o.writeHeader()
}

// clearLost notes that the bytes of runs, which were just replaced, are no longer lost.
// Unless that may wait for the next sync, it makes the object durable.
func (c change) clearLost(runs []*wire.Run) error {
	o := c.o
	if o.lost.Empty() || c.Joining && !c.Repairing && len(o.lost.Lost()) >= maxJoiningLost {
		return nil
	}
	mayWait := c.Repairing || c.Joining
	// A client's write must outlive the process, even where it follows a repair that need not.
	urgent := !mayWait && o.lost.Pending(runs)
	replaced := o.lost.Within(runs)
	if len(replaced) > 0 {
		o.touch()
		if err := o.lost.Replace(replaced, o.changes); err != nil {
			return explainLost(o.key, err)
		}
	}
	if urgent || len(replaced) > 0 && (!mayWait || o.lost.Replacements() > format.MaxLost) {
		return o.commit()
	}
	return nil
}
