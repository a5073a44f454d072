package acl

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/wire"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random test")

// randomEntries returns a valid ACL, and half the time then harms it.
func randomEntries(random *rand.Rand) []entry {
	const noID = 1<<32 - 1
	var entries []entry
	add := func(t tag, id uint32) { entries = append(entries, entry{t, uint16(random.IntN(8)), id}) }
	add(owner, noID)
	for id := range random.Uint32N(3) {
		add(namedUser, id)
	}
	add(group, noID)
	for id := range random.Uint32N(3) {
		add(namedGroup, id)
	}
	if len(entries) > 2 || random.IntN(2) == 0 {
		add(mask, noID)
	}
	add(other, noID)

	switch i, j := random.IntN(len(entries)), random.IntN(len(entries)); random.IntN(10) {
	case 0:
		entries = slices.Delete(entries, i, i+1)
	case 1:
		entries = slices.Insert(entries, i, entries[j])
	case 2:
		entries[i], entries[j] = entries[j], entries[i]
	case 3:
		entries[i].perm |= 8 << random.IntN(13)
	case 4:
		entries[i].tag |= 3 << random.IntN(8)
	}
	return entries
}

// The model is Linux itself, on a local file.
func TestAgainstLinux(t *testing.T) {
	t.Logf("seed %d", *seed)
	random, path := rand.New(rand.NewPCG(*seed, 0)), filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	compare := func(a ACL) {
		t.Helper()
		var st unix.Stat_t
		stored := make([]byte, 256)
		n, err := unix.Getxattr(path, wire.XattrAccessACL, stored)
		if err := unix.Stat(path, &st); err != nil {
			t.Fatal(err)
		}
		if a.Mode() != st.Mode&0o777 || a.Extended() != (err == nil) || err == nil && !bytes.Equal(a.Bytes(), stored[:n]) {
			t.Fatalf("%v has mode %o; Linux has %o and %x, %v", a, a.Mode(), st.Mode&0o777, stored[:max(n, 0)], err)
		}
	}
	for range 2000 {
		entries := randomEntries(random)
		value := ACL{entries}.Bytes()
		refusal := unix.Setxattr(path, wire.XattrAccessACL, value, 0)
		if errors.Is(refusal, unix.EOPNOTSUPP) {
			testenv.Missing(t, "needs ACLs in the temporary folder")
		}
		a, err := Parse(value)
		if (err == nil) != (refusal == nil) {
			t.Fatalf("%v: got %v; Linux says %v", entries, err, refusal)
		}
		if err != nil {
			continue
		}
		compare(a)
		mode := random.Uint32N(0o1000)
		if err := unix.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
		if compare(a.WithMode(mode)); !bytes.Equal(a.Bytes(), value) {
			t.Fatal("WithMode changed the ACL that it was called on")
		}
	}
}

func TestValuesWithoutWholeEntries(t *testing.T) {
	for _, value := range []string{"", "\x02\x00\x00\x00"} {
		if a, err := Parse([]byte(value)); err != nil || !a.Empty() {
			t.Errorf("%q: got %v, %v, want no ACL", value, a, err)
		}
	}
	for _, value := range []string{"\x02", "\x01\x00\x00\x00", "\x02\x00\x00\x00\x01\x00\x07"} {
		if _, err := Parse([]byte(value)); err == nil {
			t.Errorf("%q was taken for an ACL", value)
		}
	}
}
