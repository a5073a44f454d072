// Package expect has the assertions that tests share. Each ends the test when it
// fails, so only the test's goroutine may call them.
package expect

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// NoError wants err to be nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Error wants got to match want.
func Error(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got the error %v, want %v", what, got, want)
	}
}

// Equal wants got to equal want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Text wants text to have all of the parts.
func Text(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// File wants the file at path to hold just those bytes.
func File(t testing.TB, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	NoError(t, err)
	if err := SameBytes(got, want); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

// SameBytes returns an error that says where got and want differ, if they do.
// Any goroutine may call it.
func SameBytes(got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	first, last := 0, min(len(got), len(want))
	for first < last && got[first] == want[first] {
		first++
	}
	for last > first && got[last-1] == want[last-1] {
		last--
	}
	return fmt.Errorf("got %d bytes, want %d; from %d to %d they differ, starting with %.12q for %.12q",
		len(got), len(want), first, last, got[first:], want[first:])
}
