package linux

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// The programs here are written by cp, since a child of this process could inherit a
// descriptor that it had open for writing.

func TestAProgramThatRunsElsewhereIsNotOverwritten(t *testing.T) {
	bash := testenv.Program(t, "bash")
	c, a, b := startTwo(t)
	api := c.Dial()
	c.Run("cp", bash, a.Path("prog"))
	prog := exec.CommandContext(t.Context(), b.Path("prog"), "-c", `echo; read -r; printf %d $((6*7))`)
	input, errIn := prog.StdinPipe()
	pipe, errOut := prog.StdoutPipe()
	check(t, errors.Join(errIn, errOut, prog.Start()))
	output := bufio.NewReader(pipe)
	check(t, errorOf(output.ReadString('\n')))

	expect.Error(t, "an open for writing", tryOpen(a.Path("prog"), os.O_WRONLY), syscall.ETXTBSY)
	c.PFS("migrate", "--stripe-size", "64K", a.Path("prog"))
	check(t, errorOf(api.Migrate(t.Context(), "/prog", layout.Layout{StripeSize: 128 << 10})))
	expect.Error(t, "an open by the client that has migrated it", errorOf(api.OpenFile(t.Context(), "/prog", os.O_WRONLY, 0)), syscall.ETXTBSY)
	c.Meta.Restart()
	expect.Error(t, "a truncation after the server's restart", api.Truncate(t.Context(), "/prog", 0), syscall.ETXTBSY)

	check(t, errorOf(fmt.Fprintln(input)))
	rest, err := io.ReadAll(output)
	check(t, errors.Join(err, prog.Wait()))
	expect.Equal(t, "the program's output", string(rest), "42")

	// Right after an exit the file can be written, and right after a close it can run.
	for _, name := range []string{"true", "false", "true"} {
		c.Run("cp", testenv.Program(t, name), a.Path("prog"))
		expect.Equal(t, name+" succeeds", exec.Command(b.Path("prog")).Run() == nil, name == "true")
	}
}

func TestAProgramWithParityIsNotOverwrittenEither(t *testing.T) {
	t.Parallel()
	testenv.FUSE(t)
	bash := testenv.Program(t, "bash")
	c := cluster.Start(t, cluster.Config{Servers: 3})
	a, b := c.Mount(), c.Mount()
	c.Run("cp", bash, a.Path("prog"))
	c.PFS("migrate", "--parity", "2+1", a.Path("prog"))
	prog := exec.CommandContext(t.Context(), b.Path("prog"), "-c", `echo; read -r; true`)
	input, errIn := prog.StdinPipe()
	output, errOut := prog.StdoutPipe()
	check(t, errors.Join(errIn, errOut, prog.Start()))
	check(t, errorOf(output.Read(make([]byte, 1))))

	expect.Error(t, "a truncation", os.Truncate(a.Path("prog"), 0), syscall.ETXTBSY)
	c.Run("cmp", bash, a.Path("prog")) // which leaves this mount a read lease
	expect.Error(t, "an open for writing", tryOpen(a.Path("prog"), os.O_WRONLY), syscall.ETXTBSY)
	check(t, errors.Join(input.Close(), prog.Wait()))

	f, err := c.Dial().OpenFile(t.Context(), "/prog", os.O_WRONLY, 0)
	check(t, err)
	expect.Text(t, c.Try("env", "LC_ALL=C", "env", b.Path("prog"), "-c", "").Stderr, "Text file busy")
	check(t, f.Close())
	expect.Text(t, c.PFS("layout", "get", a.Path("prog")), "2+1")
	check(t, os.Truncate(a.Path("prog"), 0))
}

func TestAProgramThatIsBeingWrittenElsewhereDoesNotRun(t *testing.T) {
	program := testenv.Program(t, "true")
	c, a, b := startTwo(t)
	c.Run("cp", program, a.Path("prog"))
	f, err := c.Dial().OpenFile(t.Context(), "/prog", os.O_WRONLY, 0)
	check(t, err)
	// After this both clients have a read lease, under which the mount would not have to ask.
	lstat(t, b.Path("prog"))
	// This process may stand still until its child has called exec, so the exec that waits for
	// this process's own client is left to env.
	expect.Text(t, c.Try("env", "LC_ALL=C", "env", b.Path("prog")).Stderr, "Text file busy")
	check(t, f.Close())
	c.Run("env", b.Path("prog"))
}
