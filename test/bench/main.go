// Bench measures pfs on real processes, built from the checkout that it is run in.
//
//	go run ./test/bench [flags] [SECTION...]
//
// Each section prints Markdown tables on standard output, and each figure on
// standard error as it comes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const usage = `Usage: go run ./test/bench [flags] [SECTION...]

Sections, of which all run if none is named:
  mount     thirteen kinds of work through two mounts
  programs  git clone, pip install, an import and rm -r (needs git and Python)
  links     one stream over links of limited speed (needs root, ip and tc)
  api       the Go API beside a bare TCP copy, and scattered data (needs root)
  mpi       MPI-IO and HDF5, with and without pfs's components (needs Open MPI and h5py)
  growth    many files, a huge folder, a restart and many sessions
  walks     pfs find and pfs rm -r beside find and rm -r
  trash     removals with the trash beside removals without it
  snapshots the time and space that a snapshot takes, and writes with and without one
  parity    a 4+2 file beside a plain one: space, reads, conversions and a rebuild
  meta      the metadata server's CPU for each request, and how much of it is serial
  stores    creates on PostgreSQL beside the embedded store (needs PostgreSQL)
  handover  the pause when a mount's daemon is taken over or dies (needs root)

Flags:
`

type section struct {
	name string
	run  func(*trial)
}

var sections = []section{
	{"mount", mountSection}, {"programs", programsSection}, {"links", linksSection}, {"api", apiSection}, {"mpi", mpiSection},
	{"growth", growthSection}, {"walks", walksSection}, {"trash", trashSection}, {"snapshots", snapshotsSection},
	{"parity", paritySection}, {"meta", metaSection}, {"stores", storesSection}, {"handover", handoverSection},
}

type options struct {
	output          io.Writer
	dir             string
	rounds, fileMiB int
	phase           time.Duration

	copies       int
	only         []string
	against      []string
	name, chart  string
	files, crowd int
	inFlight     int
	profiles     string
	programs     programOptions
	sections     []section
}

func main() {
	log.SetFlags(0)
	sendIfAsked()
	o, err := parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err == nil {
		// Sandboxes are made in TMPDIR, and the commands are built as they are for a release.
		err = errors.Join(os.Setenv("TMPDIR", o.dir), os.Setenv("CGO_ENABLED", "0"))
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
	// After a second signal the sandboxes' janitor cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	for _, s := range o.sections {
		if err := attempt(ctx, o, s.run); err != nil {
			log.Fatalf("bench: %s: %v", s.name, err)
		}
	}
}

func parse(args []string) (*options, error) {
	o := &options{output: os.Stdout}
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() { fmt.Print(usage, flags.FlagUsages()) }
	flags.StringVar(&o.dir, "dir", "/var/tmp", "`folder` under which the servers keep their data")
	flags.IntVar(&o.rounds, "rounds", 3, "rounds to take the median of")
	flags.DurationVar(&o.phase, "time", 3*time.Second, "time limit of one measurement")
	flags.IntVar(&o.fileMiB, "mib", 1024, "size limit of a large file, in MiB")
	flags.IntVar(&o.copies, "copies", 1, "mount: copies of each file")
	flags.StringSliceVar(&o.only, "only", workloadNames(), "mount: `kinds` of work")
	flags.StringSliceVar(&o.against, "against", nil, "mount: compare with another filesystem, which is mounted at these two `folders`")
	flags.StringVar(&o.name, "name", "Other", "mount: what to call that filesystem")
	flags.StringVar(&o.chart, "chart", "", "mount: draw the ratios to that filesystem in this SVG `file`")
	flags.StringArrayVar(&o.programs.layouts, "layout", nil, "programs: add a column for pfs with this `layout`, such as copies=2")
	flags.StringArrayVar(&o.programs.beside, "beside", nil, "programs: add a column for another filesystem, given as `name=mount,mount`")
	flags.StringVar(&o.programs.python, "python", "/usr/bin/python3", "programs, mpi: a Python `program` that has pip, wheel and the packages, or mpi4py and h5py")
	flags.StringSliceVar(&o.programs.packages, "packages", []string{"numpy", "pip", "setuptools"}, "programs: `packages` to install, of which the first is imported")
	flags.StringSliceVar(&o.programs.source, "source", []string{"runtime", "net", "go"}, "programs: `folders` of Go's source to clone")
	flags.IntVar(&o.files, "files", 10_000_000, "growth: number of files, of which walks and snapshots take a tenth, and trash a hundredth")
	flags.IntVar(&o.crowd, "sessions", 1000, "growth: number of sessions that write one file")
	flags.IntVar(&o.inFlight, "callers", 64, "meta: requests in flight, each in a folder of its own")
	flags.StringVar(&o.profiles, "profiles", "", "meta: keep the last round's CPU profiles in this `folder`")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	for _, name := range flags.Args() {
		i := slices.IndexFunc(sections, func(s section) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no section %q: see --help", name)
		}
		o.sections = append(o.sections, sections[i])
	}
	if o.sections == nil {
		o.sections = sections
	}
	return o, o.validate()
}

func (o *options) validate() error {
	for _, name := range o.only {
		if !slices.Contains(workloadNames(), name) {
			return fmt.Errorf("--only takes some of %v, not %q", workloadNames(), name)
		}
	}
	switch {
	case min(o.rounds, o.copies, o.crowd, o.inFlight, len(o.only)) < 1 || o.phase < time.Millisecond:
		return errors.New("--rounds, --time, --copies, --only, --sessions and --callers must not be zero or less")
	case o.fileMiB < callMiB:
		return fmt.Errorf("--mib must be at least %d", callMiB)
	case o.files < folders || o.files%folders != 0:
		return fmt.Errorf("--files must be a multiple of %d", folders)
	case o.against != nil && len(o.against) != 2:
		return errors.New("--against takes two mounts of one filesystem, as in --against /mnt/a,/mnt/b")
	case o.chart != "" && o.against == nil:
		return errors.New("--chart draws ratios, so it needs --against")
	}
	for _, dir := range append([]string{o.dir}, o.against...) {
		if _, err := os.Stat(dir + "/."); err != nil {
			return fmt.Errorf("%q must be a folder: %w", dir, errors.Unwrap(err))
		}
	}
	return o.programs.validate()
}
