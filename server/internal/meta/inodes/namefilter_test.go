package inodes

import (
	"strconv"
	"testing"

	"github.com/pfs/pfs/internal/wire/tables"
)

func TestFilterNeverMissesAName(t *testing.T) {
	const older, folder, names = 9, 10, 100_000
	key := func(dir uint64, i int) string { return tables.NameKey(dir, []byte(strconv.Itoa(i))) }
	var f nameFilter
	f.reset(folder)
	for i := range names {
		f.add(key(folder, i), folder+1)
	}
	free := 0
	for i := range names {
		if f.lacks(key(folder, i)) || f.lacks(key(older, i)) {
			t.Fatalf("key %d is said to be missing, which the filter can't know", i)
		}
		if f.lacks(key(folder, names+i)) {
			free++
		}
	}
	if free < names*99/100 {
		t.Errorf("only %d of %d free names are known to be", free, names)
	}

	f.count = maxFilterNames - 1
	for i := 0; f.count > 0; i++ {
		f.add(key(folder, -i), folder+1)
	}
	if f.lacks(key(folder, 0)) || !f.lacks(key(folder+1, 0)) {
		t.Error("a full filter did not start again with the next folder")
	}
}

func TestFilterSpeaksOfAnOlderFolderOnlyWhileItKnowsAllItsNames(t *testing.T) {
	const dir, from = 5, 1 << 20
	taken, free := tables.NameKey(dir, []byte("taken")), tables.NameKey(dir, []byte("free"))
	var f nameFilter
	f.reset(from)
	f.noteOlder(dir).tracked = true
	if f.add(taken, from); f.lacks(free) {
		t.Error("a name is said to be missing before the folder has been read")
	}
	if f.older[dir].covered = true; f.lacks(taken) || !f.lacks(free) {
		t.Error("the filter is wrong about a folder that has been read")
	}
	for other := range uint64(maxOlderFolders) {
		f.add(tables.NameKey(dir+1+other, []byte("name")), from)
	}
	if f.add(free, from); f.lacks(free) || len(f.older) > maxOlderFolders {
		t.Errorf("with %d older folders, the filter has missed a name", len(f.older))
	}
}
