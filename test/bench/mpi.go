package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A stack is one way for Open MPI to reach a file.
type stack struct {
	name    string
	options []string // of mpirun
	lists   bool     // it has pfs's components
	rates   samples
}

// An outcome is what testdata/job.py says of one file.
type outcome struct {
	File string
	// Start is where the data begins, after HDF5's header.
	Start int64
	// Gap is the number of zeros after each piece of 1 KiB.
	Gap         int
	Write, Read struct {
		Bytes int64
		// Seconds includes the sync after the writes, and CallSeconds does not.
		Seconds, CallSeconds float64
	}
}

// mpiIsReady says what the section lacks on this machine.
func mpiIsReady(python string) error {
	const script = `command -v make && command -v cc && command -v mpirun.openmpi && mpicc.openmpi --showme:version &&
		"$0" -c "import importlib.util as u; assert u.find_spec('mpi4py') and u.find_spec('h5py')"`
	if exec.Command("sh", "-c", script, python).Run() != nil {
		return errors.New("needs Debian's gcc, make, openmpi-bin, libopenmpi-dev, python3-mpi4py and python3-h5py-mpi")
	}
	return nil
}

func mpiSection(t *trial) {
	t.check(mpiIsReady(t.programs.python))
	s := newSandbox(t)
	s.Run("make", "-C", t.checkout("client/openmpi"), "BUILD="+s.Path("components"), "MPICC=mpicc.openmpi")
	_, builtIn, _ := strings.Cut(strings.TrimSpace(s.Run("ompi_info", "--parsable", "--path", "pkglibdir")), "pkglibdir:")
	t.check(os.WriteFile(s.Path("noise"), content(0, period), 0o644))

	// The stock stacks must also do without components that are installed on this machine.
	ompio := &stack{name: "OMPIO", options: strings.Fields("--mca io ompio --mca fs ^pfs --mca fbtl ^pfs")}
	romio := &stack{name: "ROMIO", options: strings.Fields("--mca io romio321")}
	ours := &stack{name: "pfs components", options: []string{"--mca", "mca_base_component_path", s.Path("components") + ":" + builtIn}, lists: true}
	job := mpiJob{noise: s.Path("noise"), headers: map[string][]byte{}}
	for range t.rounds {
		for _, stack := range []*stack{ompio, romio, ours} {
			t.apart(func(t *trial) { job.run(t, stack) })
		}
	}
	out := table{{"Work, MiB/s", ompio.name, romio.name, ours.name, "Ratio to the better"}}
	for _, name := range ours.rates.names {
		a, b, c := ompio.rates.median(name), romio.rates.median(name), ours.rates.median(name)
		out.add(name, whole(a), whole(b), whole(c), ratio(c/max(a, b)))
	}
	t.print("MPI-IO, with four ranks over two mounts", out)
}

// An mpiJob runs testdata/job.py.
type mpiJob struct {
	noise   string
	headers map[string][]byte // of each file, as the first job wrote it
}

// run gives the job a new cluster. Its readers have mounts of their own: a collective call
// sends every rank's data through a few ranks, which would find it in their mount's cache.
func (j mpiJob) run(t *trial, stack *stack) {
	s := startSite(t, siteConfig{servers: 4})
	mounts := []string{s.Mount().Dir, s.Mount().Dir, s.Mount().Dir, s.Mount().Dir}
	call := min(callMiB, t.fileMiB/callMiB) // so that a small run is short on a slow stack too
	r := s.Try(slices.Concat(
		[]string{"mpirun.openmpi"}, stack.options,
		strings.Fields("--allow-run-as-root --oversubscribe -n 4 --mca btl self,vader --mca oob_tcp_if_include lo --mca fs_base_verbose 1"),
		[]string{t.programs.python, "-m", "mpi4py", t.checkout("test/bench/testdata/job.py"), j.noise},
		[]string{fmt.Sprint(call * mib), fmt.Sprint(t.fileMiB / call), fmt.Sprint(t.phase.Seconds())}, mounts,
	)...)
	if t.proceed(); r.Status != 0 {
		t.Fatalf("%s: status %d\n%s%s", stack.name, r.Status, r.Stdout, r.Stderr)
	}
	for line := range strings.Lines(r.Stdout) {
		var o outcome
		if err := json.Unmarshal([]byte(line), &o); err != nil {
			t.Fatalf("%s: the job printed %q: %w", stack.name, line, err)
		}
		// fs/pfs reports each open. One is the writers', and one the readers'.
		opens, listed := strings.Count(r.Stderr, o.File+": pfs_lists "), strings.Count(r.Stderr, o.File+": pfs_lists true")
		if stack.lists && (listed < 2 || listed < opens) || !stack.lists && opens > 0 {
			t.Fatalf("%s: fs/pfs opened %q %d times, and %d times with lists\n%s", stack.name, o.File, opens, listed, r.Stderr)
		}
		j.verify(t, filepath.Join(mounts[2], o.File), o)
		write, read := float64(o.Write.Bytes)/mib/o.Write.Seconds, float64(o.Read.Bytes)/mib/o.Read.Seconds
		if strings.HasPrefix(o.File, "Independent") {
			stack.rates.add(o.File+" write, before the sync", float64(o.Write.Bytes)/mib/o.Write.CallSeconds)
		}
		stack.rates.add(o.File+" write", write)
		stack.rates.add(o.File+" read", read)
		t.Logf("%s: %s, %d MiB: write %s, read %s", stack.name, o.File, o.Write.Bytes/mib, throughput(write), throughput(read))
	}
}

// verify reads a file without MPI. All stacks must have written the same bytes, as far as each got.
func (j mpiJob) verify(t *trial, path string, o outcome) {
	f, buf := t.open(path, syscall.O_RDONLY), make([]byte, mib/pieceSize*(pieceSize+o.Gap))
	defer f.close()
	if _, known := j.headers[o.File]; !known {
		_, err := syscall.Pread(f.fd, buf[:o.Start], 0)
		t.check(err)
		j.headers[o.File] = bytes.Clone(buf[:o.Start])
	}
	f.expect(buf, j.headers[o.File], 0)
	for off := int64(0); off < o.Write.Bytes; off += mib {
		t.proceed()
		want := bytes.Join(slices.Collect(slices.Chunk(content(off, mib), pieceSize)), make([]byte, o.Gap))
		f.expect(buf, want, o.Start+off/mib*int64(len(buf)))
	}
}
