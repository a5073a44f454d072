package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	ending string
}

func (r *recorder) Skip(args ...any) { r.end("skip: " + fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) { r.end("fail: " + fmt.Sprintf(format, args...)) }

func (r *recorder) end(how string) {
	if r.ending == "" {
		r.ending = how
	}
}

func TestMissingProgram(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for ci, want := range map[string]string{"": "skip", "false": "skip", "true": "fail", "1": "fail"} {
		t.Setenv("CI", ci)
		r := &recorder{TB: t}
		Program(r, absent)
		if !strings.HasPrefix(r.ending, want+": needs the program "+absent) {
			t.Errorf("CI=%q: ended with %q, want a %s that names the program", ci, r.ending, want)
		}
	}
}

func TestProgramFound(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(self))
	r := &recorder{TB: t}
	if got := Program(r, filepath.Base(self)); got != self || r.ending != "" {
		t.Errorf("got %q and ending %q, want %q", got, r.ending, self)
	}
}
