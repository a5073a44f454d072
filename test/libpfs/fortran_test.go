package libpfs

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestFortranMovesAnArraySection(t *testing.T) {
	gfortran := testenv.Program(t, "gfortran")
	r := start(t)
	program, err := os.ReadFile("testdata/installed/section.f90")
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(r.Path("section.f90"), program, 0o644))
	// The module keeps to the standard. The program needs the extension fnum.
	r.Run("sh", "-ec", `cd "$1"
		"$0" -std=f2003 -Wall -Wextra -Werror -c "$2"
		"$0" -O2 -Wall -Wextra -Werror -o section section.f90 pfs.o "$3"`,
		gfortran, r.Dir, static.path(t, "include/pfs.f90"), static.path(t, "lib/libpfs.a"))

	expect.Text(t, r.Run(r.Path("section"), r.a.Path("f"), r.b.Path("f")),
		"lists 1\nlayout 65536 3 2\n", "stripe_size=64KiB stripe_count=3", "\nservers 3 2 1 0 io2\nfailure -1\n")
	want := make([]byte, 199*1000+500+80)
	for half := range 400 {
		for row := range 20 {
			binary.NativeEndian.PutUint32(want[500*half+4*row:], uint32(half/2*100+11+row))
		}
	}
	if got, err := os.ReadFile(r.b.Path("f")); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file has %d bytes, and is not the section: %v", len(got), err)
	}
}
