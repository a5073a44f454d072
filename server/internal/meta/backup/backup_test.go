package backup

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

var sample = [][2]string{{"a", "first"}, {"b\x00\xff", ""}, {"c", "last"}}

func scanSample(visit func(string, []byte) bool) error {
	for _, record := range sample {
		if !visit(record[0], []byte(record[1])) {
			break
		}
	}
	return nil
}

func written(t *testing.T) []byte {
	var file bytes.Buffer
	if err := Write(&file, scanSample); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(file []byte) (records [][2]string, err error) {
	err = Read(bytes.NewReader(file), func(key string, value []byte) error {
		records = append(records, [2]string{key, string(value)})
		return nil
	})
	return records, err
}

func TestRecordsComeBack(t *testing.T) {
	if got, err := read(written(t)); err != nil || !slices.Equal(got, sample) {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := written(t)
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
		if got, err := read(b); err == nil || !slices.Equal(got, sample[:len(got)]) {
			t.Fatalf("%q gave %q, %v", b, got, err)
		}
	}
}

func TestFailedScanLeavesNoWholeBackup(t *testing.T) {
	var file bytes.Buffer
	err := Write(&file, func(visit func(string, []byte) bool) error { return errors.Join(scanSample(visit), io.ErrNoProgress) })
	if _, readErr := read(file.Bytes()); !errors.Is(err, io.ErrNoProgress) || !errors.Is(readErr, errTruncated) {
		t.Fatalf("writing gave %v, and reading %v", err, readErr)
	}
}
