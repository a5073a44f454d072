package repair

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// A harm is done to a copy, given by the path of its data file.
type harm func(object string) error

func garbleSums(object string) error {
	f, err := os.OpenFile(object+".sums", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(bytes.Repeat([]byte("garbage!"), 8))
	return errors.Join(err, f.Close())
}

func deleteObject(object string) error {
	return errors.Join(os.Remove(object), os.Remove(object+".sums"))
}

var harms = map[string]harm{
	"sums garbled": garbleSums,
	"sums zeroed": func(object string) error {
		return errors.Join(os.Truncate(object+".sums", 0), os.Truncate(object+".sums", 4*kib))
	},
	"sums deleted":   func(object string) error { return os.Remove(object + ".sums") },
	"data deleted":   os.Remove,
	"object deleted": deleteObject,
	"group deleted":  func(object string) error { return os.RemoveAll(filepath.Dir(object)) },
}

// harm harms a stopped server's copy of some files.
func (r *rig) harm(id int, do harm, names ...string) {
	r.t.Helper()
	var objects []string
	for _, name := range names {
		objects = append(objects, r.object(r.server(id), name))
	}
	for _, object := range objects {
		check(r.t, do(object))
	}
}

// The server that stops last has the only copy that counts as current.
func TestIntactCopyRepairsTheCurrentOne(t *testing.T) {
	each(t, harms, func(t *testing.T, do harm) {
		r := start(t, setup{copies: 2})
		names := r.create("f", 3)
		r.away(2, stop)
		r.server(1).Stop()
		r.harm(1, do, names...)
		r.server(1).Start()
		r.server(2).Start()
		r.wantRepaired(names...)
	})
}

// wantRepaired wants healing alone, with no read, to leave each server with the files' bytes.
func (r *rig) wantRepaired(names ...string) {
	r.t.Helper()
	r.awaitSound()
	for _, name := range names {
		for _, s := range r.IO {
			r.object(s, name)
		}
	}
	r.wantEachCopy()
	r.wantNoDamage()
}

func TestIntactCopyRepairsTheOtherInAnyOrder(t *testing.T) {
	type order struct {
		end           ending
		ends, starts  [2]int
		garbledServer int
	}
	each(t, map[string]order{
		"the intact one starts first": {stop, [2]int{2, 1}, [2]int{2, 1}, 1},
		"the intact one stops last":   {stop, [2]int{1, 2}, [2]int{1, 2}, 1},
		"the follower is garbled":     {stop, [2]int{1, 2}, [2]int{2, 1}, 2},
		"both are killed":             {kill, [2]int{2, 1}, [2]int{1, 2}, 1},
	}, func(t *testing.T, o order) {
		r := start(t, setup{copies: 2})
		names := r.create("f", 3)
		r.away(o.ends[0], o.end)
		r.away(o.ends[1], o.end)
		r.harm(o.garbledServer, garbleSums, names...)
		r.server(o.starts[0]).Start()
		r.server(o.starts[1]).Start()
		r.wantRepaired(names...)
	})
}

func TestCopiesRepairEachOther(t *testing.T) {
	r := start(t, setup{copies: 3})
	names := r.create("f", 3)
	r.away(3, stop)
	r.away(2, stop)
	r.server(1).Stop()
	r.harm(1, garbleSums, "f00", "f01")
	r.harm(2, garbleSums, "f01", "f02")
	r.harm(3, garbleSums, "f02", "f00")
	for _, s := range r.IO {
		s.Start()
	}
	r.awaitSound()
	r.wantRepaired(names...)
}

func TestOutdatedCopyRepairsNothingAndIsKept(t *testing.T) {
	each(t, map[string]harm{"sums garbled": garbleSums, "object deleted": deleteObject}, func(t *testing.T, do harm) {
		r := start(t, setup{copies: 2})
		kept := r.create("f", 10)[1:]
		older := r.files["f00"]
		r.away(2, stop)
		r.overwrite("f00")
		r.server(1).Stop()
		r.harm(1, do, "f00")
		r.server(1).Start()
		r.server(2).Start()
		r.awaitStatus("the other files to heal", status.settled)
		if len(holders(r.server(2).Dir, older)) == 0 {
			t.Fatal("healing has destroyed the only readable copy")
		}
		r.awaitDamaged(1)
		r.wantEIO("f00")
		r.want(kept...)
	})
}
