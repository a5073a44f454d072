package coherence

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

const (
	dataFiles = 2
	pageSize  = 4096
	// namespace stands for the folder where a step names a file.
	namespace = -1
)

// state is the content of one file, or the inode of each name in the folder.
type state struct {
	content string
	inodes  [8]uint64
	// unknown is set once a call has failed. Any result is possible from then on.
	unknown bool
}

// A step is a finished call with its result. apply reports whether that result
// can come from a state, and returns the state after it.
type step struct {
	file  int
	text  string
	apply func(state) (bool, state)
}

var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		parts := map[int][]porcupine.Operation{}
		for _, op := range history {
			file := op.Input.(step).file
			parts[file] = append(parts[file], op)
		}
		return slices.Collect(maps.Values(parts))
	},
	Init: func() any { return state{} },
	Step: func(s, in, _ any) (bool, any) {
		if s.(state).unknown {
			return true, s
		}
		return in.(step).apply(s.(state))
	},
	DescribeOperation: func(in, _ any) string { return in.(step).text },
}

// padded returns the content with zeros up to at least size.
func (s state) padded(size int) string {
	return s.content + strings.Repeat("\x00", max(0, size-len(s.content)))
}

func changed(file int, text string, change func(state) string) step {
	return step{file, text, func(s state) (bool, state) { return true, state{content: change(s)} }}
}

func saw(file int, text string, possible func(state) bool) step {
	return step{file, text, func(s state) (bool, state) { return possible(s), s }}
}

func failed(file int, err error) step {
	return step{file, err.Error(), func(state) (bool, state) { return true, state{unknown: true} }}
}

func wrote(file, off int, data string) step {
	return changed(file, fmt.Sprintf("write %d × %.1q at %d", len(data), data, off), func(s state) string {
		old := s.padded(off + len(data))
		return old[:off] + data + old[off+len(data):]
	})
}

func appended(file int, data string) step {
	return changed(file, fmt.Sprintf("append %d × %.1q", len(data), data), func(s state) string { return s.content + data })
}

func truncated(file, size int) step {
	return changed(file, fmt.Sprint("truncate to ", size), func(s state) string { return s.padded(size)[:size] })
}

func sawSize(file int, how string, size int) step {
	return saw(file, fmt.Sprint(how, " gave ", size), func(s state) bool { return len(s.content) == size })
}

func read(file, off, length int, got string) step {
	return saw(file, fmt.Sprintf("read %d at %d gave %d: %.8q", length, off, len(got), got), func(s state) bool {
		return s.content[min(off, len(s.content)):min(off+length, len(s.content))] == got
	})
}

// readCached is a read through the page cache, which takes the size and the page
// at two moments.
func readCached(file, off, length int, got string) []step {
	end := off + len(got)
	page := saw(file, fmt.Sprintf("cached read at %d gave %d: %.8q", off, len(got), got), func(s state) bool {
		return s.padded(end)[off:end] == got
	})
	size := saw(file, fmt.Sprintf("cached read of %d at %d ended at %d", length, off, end), func(s state) bool {
		return min(max(len(s.content), off), off+length) == end
	})
	return []step{page, size}
}

// created is an exclusive create, which gave the inode, or 0 if the name was taken.
func created(name int, ino uint64) step {
	return step{namespace, fmt.Sprint("create ", name, " gave ", ino), func(s state) (bool, state) {
		free := s.inodes[name] == 0
		if free {
			s.inodes[name] = ino
		}
		return free == (ino != 0), s
	}}
}

func lookedUp(name int, ino uint64) step {
	return saw(namespace, fmt.Sprint("stat ", name, " gave ", ino), func(s state) bool { return s.inodes[name] == ino })
}

func renamed(from, to int, found bool) step {
	return step{namespace, fmt.Sprint("rename ", from, " to ", to, " gave ", found), func(s state) (bool, state) {
		ino := s.inodes[from]
		if ino != 0 {
			s.inodes[from] = 0
			s.inodes[to] = ino
		}
		return found == (ino != 0), s
	}}
}

func removed(name int, found bool) step {
	return step{namespace, fmt.Sprint("remove ", name, " gave ", found), func(s state) (bool, state) {
		taken := s.inodes[name] != 0
		s.inodes[name] = 0
		return found == taken, s
	}}
}
