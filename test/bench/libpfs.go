package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// checkout returns the path of a file in the checkout that bench is run in.
func (t *trial) checkout(path string) string {
	mod, err := exec.CommandContext(t.ctx, "go", "env", "GOMOD").Output()
	t.check(err)
	return filepath.Join(filepath.Dir(string(mod)), path)
}

// libpfsWays move the scattered pieces of the site's file to and from buf, with a C program on a mount.
func (s site) libpfsWays(buf []byte) []way {
	t := s.t
	if _, err := exec.LookPath("cc"); err != nil {
		t.Logf("scattered: libpfs is left out, since there is no C compiler: %v", err)
		return nil
	}
	program, data, library := s.Path("scattered"), s.Path("pieces"), t.checkout("client/libpfs")
	s.Run("sh", "-c", `cc -std=c11 -O2 -I"$1" -o "$2" "$3" "$1"/*.c`, "sh", library, program, t.checkout("test/bench/testdata/scattered.c"))
	file := s.Mount().Path("file")
	timed := func(verb, form string) func() float64 {
		return func() float64 {
			t.check(os.WriteFile(data, buf, 0o644))
			out := s.Run(program, verb, form, file, fmt.Sprint(pieces), fmt.Sprint(pieceSize), fmt.Sprint(stride), data)
			seconds, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
			t.check(err)
			after, err := os.ReadFile(data)
			t.check(err)
			copy(buf, after)
			return seconds
		}
	}
	return []way{
		{"libpfs on a mount, a list", timed("write", "list"), timed("read", "list"), goList},
		{"libpfs on a mount, strided", timed("write", "strided"), timed("read", "strided"), goDatatype},
	}
}
