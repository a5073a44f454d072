package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

type entry struct {
	Time       time.Time
	Level, Msg string
}

// entries fails the test if a line is neither JSON nor what a mount announces on standard output.
func entries(t *testing.T, p *cluster.Process) (all []entry) {
	t.Helper()
	for line := range strings.Lines(p.Output()) {
		if strings.HasPrefix(line, cluster.Mounted) || strings.HasPrefix(line, "Its data") {
			continue
		}
		var e entry
		if err := json.Unmarshal([]byte(line), &e); err != nil || e.Time.IsZero() || e.Level == "" || e.Msg == "" {
			t.Fatalf("%q is no entry: %v", line, err)
		}
		all = append(all, e)
	}
	return all
}

// wantOnce waits for each message.
func wantOnce(t *testing.T, p *cluster.Process, messages ...string) {
	t.Helper()
	for _, message := range messages {
		p.AwaitOutput(message)
		if n := len(slices.DeleteFunc(entries(t, p), func(e entry) bool { return !strings.HasPrefix(e.Msg, message) })); n != 1 {
			t.Errorf("%q was logged %d times", message, n)
		}
	}
}

// wantWarnings allows no other warning or error.
func wantWarnings(t *testing.T, p *cluster.Process, messages ...string) {
	t.Helper()
	wantOnce(t, p, messages...)
	for _, e := range entries(t, p) {
		if e.Level != "info" && !slices.ContainsFunc(messages, func(m string) bool { return strings.HasPrefix(e.Msg, m) }) {
			t.Errorf("%s logged %q", p.Args[0], e.Msg)
		}
	}
}

func TestIOServerDownIsLoggedOnce(t *testing.T) {
	s := newSite(t, 1).start()
	m, mount := s.mount("--timeout", "1s")
	check(t, put(m.Path("f"), mib))
	check(t, put(m.Path("g"), mib))
	s.IO[0].Kill()
	for _, name := range []string{"f", "g"} {
		expect.Error(t, "a read", fetch(m.Path(name)), syscall.EIO)
	}
	if n := mount.value("pfs_mount_errors_total"); n < 2 {
		t.Errorf("the mount counts %v errors", n)
	}
	s.Meta.AwaitOutput("an I/O server is down")
	serve(s.IO[0].Process)
	check(t, fetch(m.Path("f")))
	wantOnce(t, m.Process, "in contact with an I/O server again")
	wantOnce(t, s.Meta.Process, "an I/O server is up again")
	wantWarnings(t, m.Process, "lost contact with an I/O server", "a call failed with EIO")
	wantWarnings(t, s.Meta.Process, "an I/O server is down")
}

func TestMetadataServerDownIsLoggedOnce(t *testing.T) {
	s := newSite(t, 1)
	server := s.IO[0].Process
	server.Launch()
	s.ports[server].awaitUnhealthy("waiting for the metadata server")
	serve(s.Meta.Process)
	s.ports[server].awaitHealthy()
	m, mount := s.mount("--timeout", "1s")
	mount.awaitHealthy()

	s.Meta.Kill()
	s.ports[server].awaitUnhealthy("out of touch with the metadata server")
	mount.awaitUnhealthy("lost contact with the metadata server")
	expect.Error(t, "mkdir", os.Mkdir(m.Path("d"), 0o755), syscall.EIO) // by when both have tried many times
	serve(s.Meta.Process)
	for _, p := range s.ports {
		p.awaitHealthy()
	}
	wantOnce(t, server, "in touch with the metadata server again")
	wantOnce(t, m.Process, "in contact with the metadata server again")
	wantWarnings(t, server, "out of touch with the metadata server")
	wantWarnings(t, m.Process, "lost contact with the metadata server", "a call failed with EIO")
}

func TestWrongKeyIsLoggedOnce(t *testing.T) {
	s := newSite(t, 0).start()
	own, wrong, right := s.Path("own.key"), s.Path("wrong.key"), s.Path("right.key")
	s.Run("cp", s.KeyFile, own)
	s.Run("cp", s.KeyFile, right)
	check(t, auth.Generate().Save(wrong))
	m, mount := s.mount("--key", own)
	check(t, os.Rename(wrong, own))
	cluster.Await(t, "the mount to come with the wrong key", func() bool {
		s.Meta.Kill()
		serve(s.Meta.Process)
		cluster.Await(t, "the mount to come", func() bool {
			meta := s.ports[s.Meta.Process]
			return meta.value(`pfs_server_refused_connections_total{server="meta"}`) >= 10 || meta.value(`pfs_server_connections{server="meta"}`) > 0
		})
		return strings.Contains(s.Meta.Output(), "another key")
	})
	mount.awaitUnhealthy("key")
	wantOnce(t, s.Meta.Process, "refused a connection with another key")
	check(t, os.Rename(right, own))
	mount.awaitHealthy()
	_, since, _ := strings.Cut(m.Output(), "key")
	if strings.Count(since, "lost contact") != 0 || strings.Count(since, "metadata server again") != 1 {
		t.Error("the mount did not log the refusal and the recovery once each")
	}
}

func TestFullDiskIsLoggedOnce(t *testing.T) {
	s := newSite(t, 1)
	s.IO[0].GiveDisk(32 * mib)
	s.Meta.GiveDisk(64 * mib)
	m, _ := s.start().mount()
	io, meta := s.ports[s.IO[0].Process], s.ports[s.Meta.Process]
	free := s.IO[0].FillDisk()
	io.awaitUnhealthy("the disk is full")
	for i := range 5 {
		expect.Error(t, "a write", put(m.Path(fmt.Sprint(i)), 2*mib), syscall.ENOSPC)
	}
	free()
	io.awaitHealthy()
	check(t, put(m.Path("f"), 2*mib))
	wantOnce(t, s.IO[0].Process, "the disk is full", "the disk has room again")
	if n := strings.Count(m.Output(), "the disk is full"); n > 1 {
		t.Errorf("the mount has logged it %d times", n)
	}

	free = s.Meta.FillDisk()
	meta.awaitUnhealthy("disk is full")
	for range 5 {
		expect.Error(t, "mkdir", os.Mkdir(m.Path("d"), 0o755), syscall.ENOSPC)
	}
	free()
	meta.awaitHealthy()
	wantOnce(t, s.Meta.Process, "the metadata server's disk has room again")
	wantWarnings(t, s.Meta.Process, "the metadata server's disk is full")
}

// damage changes a byte in each of a server's objects.
func damage(t *testing.T, server *cluster.Server) {
	sums, err := filepath.Glob(filepath.Join(server.Dir, "objects", "*", "*.sums"))
	if err != nil || len(sums) == 0 {
		t.Fatal("found no objects: ", err)
	}
	for _, path := range sums {
		f, err := os.OpenFile(strings.TrimSuffix(path, ".sums"), os.O_WRONLY, 0)
		check(t, err)
		_, err = f.WriteAt([]byte{0}, 100)
		check(t, err)
		check(t, f.Close())
	}
}

func TestDamageIsLoggedOnce(t *testing.T) {
	s := newSite(t, 1).start()
	m, _ := s.mount()
	check(t, put(m.Path("f"), mib))
	damage(t, s.IO[0])
	for range 5 {
		expect.Error(t, "a read", fetch(m.Path("f")), syscall.EIO)
	}
	if n := s.ports[s.IO[0].Process].value(`pfs_io_checksum_errors_total{server="1"}`); n < 5 {
		t.Errorf("the server counts %v checksum errors", n)
	}
	wantWarnings(t, s.IO[0].Process, "damaged object")
	wantWarnings(t, m.Process, "a call failed with EIO")
}

func TestClientsNameStaysText(t *testing.T) {
	const name = "a\n\x1b[2J\u009b\u202e\U000e0001\"b"
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			s := newSite(t, 0)
			s.Meta.Args = append(s.Meta.Args, "--log-format", format, "--session-timeout", "2s")
			s.Meta.Launch()
			s.ports[s.Meta.Process].awaitHealthy()
			testenv.FUSE(t)
			m := s.Daemon("odd", cluster.Mounted, "pfsmount", "--meta", s.Addr, "--key", s.KeyFile, s.Path(name))
			m.Start()
			m.Kill()
			s.Meta.AwaitOutput(`a\n\u001b[2J\u009b\u202e\udb40\udc01\"b`)
			if format == "json" {
				wantOnce(t, s.Meta.Process, "evicting a silent client")
			}
		})
	}
}
