package disktest

import (
	"maps"
	"slices"
)

// A tree has the names on a disk, and those that a power cut could bring back.
type tree struct {
	// names is what a process sees.
	names map[string]*file
	// history has, for each name that is not durable, all that it has meant since
	// it was. The durable meaning is first.
	history map[string][]binding
	// moves lists the renames that are not durable. Each changes two names, and a
	// power cut keeps both changes or neither.
	moves []move
	// step numbers the changes.
	step int
}

// A binding is what a name has meant since a step: nil for no file.
type binding struct {
	file *file
	step int
}

type move struct {
	from, to string
	step     int
}

func (t *tree) bind(name string, f *file) {
	t.step++
	t.record(name, f)
}

func (t *tree) move(from, to string) {
	t.bind(to, t.names[from])
	t.record(from, nil)
	t.moves = append(t.moves, move{from, to, t.step})
}

func (t *tree) record(name string, f *file) {
	if t.history[name] == nil {
		t.history[name] = []binding{{file: t.names[name]}}
	}
	t.history[name] = append(t.history[name], binding{f, t.step})
	if t.names[name] = f; f == nil {
		delete(t.names, name)
	}
}

// commit makes the present meaning of some names durable.
func (t *tree) commit(which func(name string) bool) {
	reached := map[string]int{}
	for name := range t.history {
		if which(name) {
			reached[name] = t.step
		}
	}
	t.advance(reached)
}

// revert leaves each name with one of the meanings in its history.
func (t *tree) revert(choose func(n int) int) {
	reached := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(t.history)) {
		reached[name] = t.history[name][choose(len(t.history[name]))].step
	}
	t.advance(reached)
	for name, bindings := range t.history {
		t.names[name] = bindings[0].file
	}
	clear(t.history)
	t.moves = nil
}

// advance makes each name durable up to a step, and with it the other name of
// each rename on the way.
func (t *tree) advance(reached map[string]int) {
	// A rename can only force earlier ones, so the latest comes first.
	for i, m := range slices.Backward(t.moves) {
		if max(reached[m.from], reached[m.to]) >= m.step {
			reached[m.from], reached[m.to] = max(reached[m.from], m.step), max(reached[m.to], m.step)
			t.moves = slices.Delete(t.moves, i, i+1)
		}
	}
	for name, step := range reached {
		bindings := t.history[name]
		for len(bindings) > 1 && bindings[1].step <= step {
			bindings = bindings[1:]
		}
		if t.history[name] = bindings; len(bindings) == 1 {
			delete(t.history, name)
		}
	}
}
