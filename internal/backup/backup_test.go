package backup

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

// records is a store's content. In a change, a nil value deletes.
type records map[string][]byte

func (r records) scan(visit func(string, []byte) bool) error {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if !visit(key, r[key]) {
			break
		}
	}
	return nil
}

func (r records) equal(other records) bool { return maps.EqualFunc(r, other, bytes.Equal) }

func (r records) linked(link Link) records {
	r = maps.Clone(r)
	key, value := link.Record()
	r[key] = value
	return r
}

func (r records) backup(format uint32) []byte {
	var file bytes.Buffer
	if err := Write(&file, format, r.scan); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func sectionOf(file []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

func contentOf(t testing.TB, im *Image, from, to string) records {
	found, last := records{}, ""
	expect.NoError(t, im.Scan(from, to, func(key string, value []byte) error {
		if key <= last {
			t.Fatalf("%q came after %q", key, last)
		}
		found[key], last = bytes.Clone(value), key
		return nil
	}))
	return found
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

var sample = records{"a": []byte("first"), "b\x00\xff": {}, "c": []byte("last")}

func TestRecordsComeBackInEachKnownFormat(t *testing.T) {
	for format, header := range []string{"pfs-backup\x01\x00", "pfs-backup\x01\x00", "pfs-backup\x02\x00"} {
		file := sample.backup(uint32(format))
		im, err := Load(sectionOf(file))
		expect.NoError(t, err)
		if got := contentOf(t, im, tables.First, tables.End); !got.equal(sample) || !bytes.HasPrefix(file, []byte(header)) {
			t.Errorf("%q gave %q", file, got)
		}
	}
	_, err := Load(sectionOf(sample.backup(wire.NewestFormat + 1)))
	wantText(t, err, "knows only formats up to")
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := sample.backup(1)
	bad := [][]byte{append(slices.Clone(file), 0)}
	for i := range file {
		bad = append(bad, file[:i])
		for bit := range 8 {
			flipped := slices.Clone(file)
			flipped[i] ^= 1 << bit
			bad = append(bad, flipped)
		}
	}
	for _, b := range bad {
		if _, err := Load(sectionOf(b)); err == nil {
			t.Fatalf("%q was taken", b)
		}
	}
}

func TestFailedScanLeavesNoWholeBackup(t *testing.T) {
	var file bytes.Buffer
	err := Write(&file, 1, func(visit func(string, []byte) bool) error { return errors.Join(sample.scan(visit), io.ErrNoProgress) })
	expect.Error(t, "writing", err, io.ErrNoProgress)
	_, err = Load(sectionOf(file.Bytes()))
	expect.Error(t, "reading", err, errTruncated)
}
