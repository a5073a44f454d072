package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// A crashed store is on a real disk, and is left by copying its folder while it is open.
type crashed struct {
	pebbleStore
	t       *testing.T
	dir     string
	records int
}

func (c *crashed) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func numbered(i int) Write {
	sizes := []int{10, 700, 5000, 40_000}
	return Write{Key: fmt.Sprintf("k%06d", i), Value: bytes.Repeat([]byte(strconv.Itoa(i%10)), sizes[i%len(sizes)]+i)}
}

// openCrashed fails the test unless the store has just so many records.
func openCrashed(t *testing.T, dir string, records int) *crashed {
	t.Helper()
	s, err := openPebble(directLogs{vfs.Default}, dir, minMemTable, zap.NewNop())
	c := &crashed{s, t, dir, 0}
	c.ok(err)
	t.Cleanup(func() { c.ok(c.Close()) })
	c.ok(c.Scan("k", "l", func(key string, value []byte) bool {
		if want := numbered(c.records); key != want.Key || !bytes.Equal(value, want.Value) {
			t.Errorf("record %d came back as %q, with %d bytes", c.records, key, len(value))
		}
		c.records++
		return true
	}))
	if c.records != records {
		t.Fatalf("%d of %d records came back", c.records, records)
	}
	return c
}

func (c *crashed) add(records int) {
	for range records {
		c.ok(c.Apply([]Write{numbered(c.records)}, func() {}))
		c.records++
	}
}

func (c *crashed) list() (files []string) {
	entries, err := os.ReadDir(c.dir)
	c.ok(err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, fmt.Sprint(entry.Name(), info.Size()))
		}
	}
	return files
}

// copy tries again if a flush or compaction has got in between.
func (c *crashed) copy() string {
	for {
		before, to := c.list(), c.t.TempDir()
		err := os.CopyFS(to, os.DirFS(c.dir))
		if !errors.Is(err, fs.ErrNotExist) && slices.Equal(before, c.list()) {
			c.ok(err)
			return to
		}
	}
}

func (c *crashed) lastLog(dir string) string {
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	c.ok(err)
	return slices.Max(logs)
}

func TestOpenStoreReopensFromACopy(t *testing.T) {
	c, logs := openCrashed(t, t.TempDir(), 0), map[string]bool{}
	// The later logs are old ones, used again.
	for len(logs) < 7 {
		c.add(14)
		logs[c.lastLog(c.dir)] = true
		t.Run(fmt.Sprint(c.records), func(t *testing.T) {
			next := openCrashed(t, c.copy(), c.records)
			next.add(1)
			openCrashed(t, next.copy(), next.records)
		})
	}
}

func TestTornWriteOfTheLogLosesOnlyItself(t *testing.T) {
	const sector = 512
	// With no record before it, the log is left with nothing to replay.
	for _, records := range []int{0, 2} {
		for _, lostSector := range []int{0, 2, 9} {
			t.Run(fmt.Sprint(records, lostSector), func(t *testing.T) {
				c := openCrashed(t, t.TempDir(), 0)
				c.add(records)
				before, err := os.ReadFile(c.lastLog(c.dir))
				c.ok(err)
				end := len(bytes.TrimRight(before, "\x00"))
				c.ok(c.Apply([]Write{{Key: "k~", Value: bytes.Repeat([]byte{1}, 12*sector)}}, func() {}))
				dir := c.copy()
				torn, err := os.ReadFile(c.lastLog(dir))
				c.ok(err)
				from := (end/sector + lostSector) * sector
				clear(torn[max(from, end) : from+sector])
				c.ok(os.WriteFile(c.lastLog(dir), torn, 0o600))

				next := openCrashed(t, dir, records)
				next.add(1)
				openCrashed(t, next.copy(), next.records)
			})
		}
	}
}

// A Pebble that called its log something else would bypass directLogs, and nothing else would show it.
func TestPebbleWritesItsLogThroughDirectLogs(t *testing.T) {
	c := openCrashed(t, t.TempDir(), 0)
	c.add(1)
	log, err := os.ReadFile(c.lastLog(c.dir))
	c.ok(err)
	if used := len(bytes.TrimRight(log, "\x00")); used == 0 || len(log) < used+logStep {
		t.Errorf("the log has %d bytes, of which %d are used, so it was not filled with zeros in advance", len(log), used)
	}
}
