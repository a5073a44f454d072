package lostlist

import (
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplacedBytesAreStoredAsLostUntilTheyAreDurable(t *testing.T) {
	var l List
	d, all, part := disktest.New(1), span.Of(0, 100), span.Of(0, 40)
	save := func(lost span.Set, want ...span.Span) {
		t.Helper()
		_, err := l.Save(d, "lost", lost)
		must(t, err)
		f, err := d.Open("lost")
		must(t, err)
		if stored, _, err := format.ReadLost(f); err != nil || !slices.Equal(stored, want) {
			t.Fatalf("the file lists %v, with the error %v", stored, err)
		}
	}
	lost, _ := l.With(span.Set{all})
	save(lost, all)
	must(t, l.Replace(l.Within(span.Runs(part)), 7))
	if l.Lost().Overlaps(part) || !l.Pending(span.Runs(part)) || l.Durable(6) {
		t.Fatalf("before the sync, the list is %+v", l)
	}
	save(l.Lost(), all)
	if !l.Durable(7) {
		t.Fatal("the sync changes nothing")
	}
	save(l.Lost(), span.Of(40, 100))
	if got := l.Missing(120, 130); !slices.Equal(got, span.Set{span.Of(40, 100), span.Of(120, 130)}) {
		t.Errorf("of a short object, %v are missing", got)
	}
}

func TestCutTakesReplacedBytesOutOfTheFile(t *testing.T) {
	var l List
	l.Load(span.Set{span.Of(50, 60)})
	must(t, l.Replace(l.Lost(), 1))
	if lost, changed := l.Below(50); len(lost) > 0 || !changed || len(l.Stored()) > 0 {
		t.Errorf("changed is %v, and the list is %+v", changed, l)
	}
}
