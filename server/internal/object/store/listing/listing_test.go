package listing

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pfs/pfs/server/internal/object/format"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder has two files for each of its inodes, and gives them in no order.
type folder struct {
	inos  map[uint64]bool
	scans int
}

func (f *folder) Scan(_ string, visit func(string)) error {
	f.scans++
	for ino := range f.inos {
		visit(fmt.Sprintf("%x.0", ino))
		visit(fmt.Sprintf("%x.0.sums", ino))
	}
	visit("stranger")
	return nil
}

func TestLaterPagesShowChangesWithoutAScan(t *testing.T) {
	f := &folder{inos: map[uint64]bool{1: true, 2: true, 4: true, 5: true, 6: true}}
	l, err := New(f)
	must(t, err)
	want := func(after uint64, inos ...uint64) {
		t.Helper()
		names, err := l.Page(1, format.Name{Ino: after}, 2)
		if err != nil || !slices.EqualFunc(names, inos, func(n format.Name, ino uint64) bool { return n.Ino == ino }) || f.scans != 1 {
			t.Fatalf("after %d came %v, with %d scans and the error %v", after, names, f.scans, err)
		}
	}
	want(0, 1, 2)
	l.Note(format.Key{Group: 1, Ino: 3}, true)
	l.Note(format.Key{Group: 1, Ino: 4}, false)
	want(2, 3, 5)
	want(5, 6)
}
