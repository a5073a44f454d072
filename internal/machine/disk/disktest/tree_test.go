package disktest

import (
	"errors"
	"testing"
)

func TestPowerCutLeavesARenamedFileOneName(t *testing.T) {
	places := []string{"a/f", "b/f", "c/f"}
	for synced := range 3 {
		seen := map[string]bool{}
		for seed := range uint64(100) {
			d := New(seed)
			err := errors.Join(d.Mkdir("a"), d.Mkdir("b"), d.Mkdir("c"), d.Replace(places[0], []byte("x")), d.SyncAll())
			for i := range 2 {
				err = errors.Join(err, d.Rename(places[i], places[i+1]))
				if i < synced {
					err = errors.Join(err, d.SyncDir(places[i+1][:1]), d.SyncDir(places[i][:1]))
				}
			}
			if err != nil {
				t.Fatal(err)
			}
			d.PowerCut(0.3)
			var found []string
			for _, name := range places {
				if _, err := d.Open(name); err == nil {
					found, seen[name] = append(found, name), true
				}
			}
			if len(found) != 1 || found[0] < places[synced] {
				t.Fatalf("seed %d: after %d durable renames the file is at %v", seed, synced, found)
			}
		}
		if len(seen) != len(places)-synced {
			t.Errorf("after %d durable renames the file was only ever at %v", synced, seen)
		}
	}
}
