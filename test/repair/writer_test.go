package repair

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/pfs/pfs/test/internal/cluster"
)

// writerVar makes the test binary a writer.
const writerVar = "REPAIR_WRITER"

// runWriter keeps a file open, and does to it what each line from a named pipe says.
func runWriter(path, pipe string) int {
	file, openErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	orders, err := os.Open(pipe)
	if err := errors.Join(openErr, err); err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Println("open")
	for n, lines := 1, bufio.NewScanner(orders); lines.Scan(); n++ {
		fmt.Printf("%v\ndone %d\n", obey(file, lines.Text()), n)
	}
	return 0
}

func obey(file *os.File, order string) error {
	switch order {
	case "sync":
		return file.Sync()
	case "close":
		return file.Close()
	}
	var off int64
	var source string
	if _, err := fmt.Sscanf(order, "write %d %q", &off, &source); err != nil {
		return err
	}
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(data, off); err != nil {
		return err
	}
	// Closing a second descriptor sends the bytes to the servers, and syncs nothing.
	second, err := syscall.Dup(int(file.Fd()))
	if err != nil {
		return err
	}
	return syscall.Close(second)
}

// A writer is a program that keeps a file open.
type writer struct {
	*cluster.Process
	rig    *rig
	name   string
	orders *os.File
	given  int
}

func (r *rig) open(name string) *writer {
	r.t.Helper()
	self, err := os.Executable()
	pipe := r.Path(name + ".orders")
	check(r.t, errors.Join(err, syscall.Mkfifo(pipe, 0o600)))
	w := &writer{Process: r.Daemon("writer", "open\n", self, r.mount.Path(name), pipe), rig: r, name: name, orders: cluster.Open(r.t, pipe, os.O_RDWR)}
	w.Env = []string{writerVar + "=1"}
	w.Start()
	return w
}

func (w *writer) do(order string) error {
	w.rig.t.Helper()
	_, err := fmt.Fprintln(w.orders, order)
	check(w.rig.t, err)
	w.given++
	done := fmt.Sprintf("\ndone %d\n", w.given)
	w.AwaitOutput(done)
	before, _, _ := strings.Cut(w.Output(), done)
	if outcome := before[strings.LastIndex(before, "\n")+1:]; outcome != "<nil>" {
		return errors.New(outcome)
	}
	return nil
}

// write sends n new bytes to the servers, with no sync.
func (w *writer) write(off, n int) {
	r := w.rig
	r.t.Helper()
	data := r.random(n)
	check(r.t, w.do(fmt.Sprintf("write %d %q", off, r.stage(data))))
	r.files[w.name] = patched(r.files[w.name], off, data)
}

func (w *writer) sync() error  { return w.do("sync") }
func (w *writer) close() error { return w.do("close") }
