package store

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestLogFileHoldsWhatWasSynced(t *testing.T) {
	dir, fs, source := t.TempDir(), directLogs{vfs.Default}, rand.NewChaCha8([32]byte{})
	random, name := rand.New(source), filepath.Join(dir, "new")
	f, err := fs.Create(name, logCategory)
	for _, next := range []string{"reused", "unused"} {
		if err != nil {
			t.Fatal(err)
		}
		var want []byte
		for range 100 {
			for range random.IntN(3) {
				p := make([]byte, random.IntN([]int{10, 5000, 5000, 5000, 2 * logStep}[random.IntN(5)]))
				_, _ = source.Read(p)
				if _, err := f.Write(p); err != nil {
					t.Fatal(err)
				}
				want = append(want, p...)
			}
			if err := f.SyncData(); err != nil {
				t.Fatal(err)
			}
			got, err := os.ReadFile(name)
			padded := append(want[:len(want):len(want)], make([]byte, -len(want)&(logBlock-1))...)
			if err != nil || !bytes.HasPrefix(got, padded) {
				t.Fatalf("%s does not start with the %d bytes written and zeros: %v", name, len(want), err)
			}
		}
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
		f, err = fs.ReuseForWrite(name, filepath.Join(dir, next), logCategory)
		name = filepath.Join(dir, next)
	}
	f.Close()
}

func TestLogFileDoesWithoutDirectWrites(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	f, err := directLogs{vfs.Default}.Create(name, logCategory)
	if err != nil {
		t.Fatal(err)
	}
	// No disk takes a direct write from an odd address.
	f.(*logFile).pending = make([]byte, 2*logStep+1)[1:1]
	for _, record := range []string{"first", "second"} {
		if _, err := f.Write([]byte(record)); err != nil {
			t.Fatal(err)
		}
		if err := f.SyncData(); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(name); errors.Join(err, f.Close()) != nil || !bytes.HasPrefix(got, []byte("firstsecond\x00")) {
		t.Errorf("the log has %.20q: %v", got, err)
	}
}
