package sim

import (
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"
)

// editorHistory is that of a writer that makes a file, and then replaces it, one step a second.
func editorHistory(t *testing.T, atSync bool, size int) *history {
	h := newHistory(&tree{names: map[string]int{"/d": 1}, inodes: map[int]inode{1: {mode: fs.ModeDir, atSync: atSync}}})
	create := func(name string, key int, fill string) []func(*tree) error {
		f := &openFile{key: key, content: strings.Repeat(fill, size), isNew: true}
		return []func(*tree) error{func(t *tree) error { return t.create(name, key, inode{adding: f.content}) }, f.close}
	}
	steps := append(create("/d/f", 2, "1"), create("/d/new", 3, "2")...)
	for i, apply := range append(steps, func(t *tree) error { return t.rename("/d/new", "/d/f") }) {
		h.pending = &state{tree: h.now().clone(), call: fmt.Sprint("step ", i+1)}
		if err := apply(h.pending.tree); err != nil {
			t.Fatal(err)
		}
		h.acknowledge(time.Unix(int64(i+1), 0))
	}
	return h
}

func readOfF(t *tree) string {
	if n, ok := t.at("/d/f"); ok {
		return n.content()
	}
	return nothing
}

func TestLogModelFindsEachBrokenPromise(t *testing.T) {
	file := func(ino uint64, data string) sight { return sight{ino: ino, links: 1, data: data} }
	old, torn := map[string]sight{"/d/f": file(2, "11")}, map[string]sight{"/d/f": {ino: 3, links: 1, err: syscall.EIO}}
	for name, c := range map[string]struct {
		atClose, large bool
		event          func(*history)
		found          map[string]sight
		after          harshness
		lost           bool
		want           string // in the error, if there must be one
	}{
		"the whole old file":       {found: old, lost: true},
		"the whole new file":       {found: map[string]sight{"/d/f": file(3, "22")}},
		"half of an open file":     {found: map[string]sight{"/d/f": file(2, "11"), "/d/new": file(3, "2")}, lost: true},
		"half of the new file":     {found: map[string]sight{"/d/f": file(3, "2")}, want: "no prefix"},
		"a gap in the log":         {found: map[string]sight{"/d/new": file(3, "22")}, want: "no prefix"},
		"a wrong link count":       {found: map[string]sight{"/d/f": {ino: 3, links: 2, data: "22"}}, want: "no prefix"},
		"unsynced objects":         {large: true, event: func(h *history) { h.require(2, "of an fsync") }, found: torn, after: powerLost, want: "must stand"},
		"those in a default one":   {large: true, atClose: true, found: torn, after: powerLost},
		"those with no power cut":  {large: true, atClose: true, found: torn, want: "can't be read"},
		"a default folder's loss":  {atClose: true, found: old, want: "default folder"},
		"a loss before an fsync":   {event: func(h *history) { h.require(3, "of an fsync") }, found: old, want: "of an fsync"},
		"a loss after an fsync":    {event: func(h *history) { h.require(2, "of an fsync") }, found: old, lost: true},
		"the loss of an old step":  {event: func(h *history) { h.requireUpTo(time.Unix(4, 0)) }, found: old, want: "a second"},
		"the loss of a seen state": {event: func(h *history) { _, _ = h.judgeLook(5, "a read", "22", readOfF) }, found: old, want: "a read gave 22"},
	} {
		size := 2
		if c.large {
			size = inlineSize + 1
		}
		h := editorHistory(t, !c.atClose, size)
		if c.event != nil {
			c.event(h)
		}
		matches, err := h.prefixes(c.found, max(c.after, writerLost))
		if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		} else if err == nil && h.lostSome(matches) != c.lost {
			t.Errorf("%s: changes were lost: %v, want %v", name, !c.lost, c.lost)
		}
	}
	if _, err := editorHistory(t, true, 2).judgeLook(5, "a read", "11", readOfF); err == nil {
		t.Error("a stale read passes")
	}
}

func TestLogModelFollowsAPathFromBeforeAnEviction(t *testing.T) {
	left := &tree{names: map[string]int{"/d": 1, "/d/a": 2, "/d/a/f": 3}, inodes: map[int]inode{1: {mode: fs.ModeDir}, 2: {mode: fs.ModeDir}}}
	old := left.clone()
	if err := old.rename("/d/a", "/d/b"); err != nil {
		t.Fatal(err)
	}
	// The second is the very name that was lost, and not one in the folder that had it.
	for name, want := range map[string]string{"/d/b/f": "[/d /d/a]", "/d/b": ""} {
		remove, got := step{names: []string{name}, apply: func(t *tree) error { return t.remove(name) }}, ""
		for _, s := range afterOldPath([]*state{{tree: left}}, remove, old) {
			got += fmt.Sprint(s.paths())
		}
		if got != want {
			t.Errorf("the removal of %s leaves %q, want %q", name, got, want)
		}
	}
}
