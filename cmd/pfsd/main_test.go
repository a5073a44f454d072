package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
)

// The test binary is pfsd when this variable is set.
const asDaemon = "PFSD_TEST_DAEMON"

func TestMain(m *testing.M) {
	if os.Getenv(asDaemon) != "" {
		main()
	}
	os.Exit(m.Run())
}

// workDir returns a folder with a key in the file "key".
func workDir(t *testing.T) string {
	dir := t.TempDir()
	if err := auth.Generate().Save(filepath.Join(dir, "key")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func pfsd(t *testing.T, dir, args string, env ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, strings.Fields(args+" --listen 127.0.0.1:0")...)
	cmd.Dir, cmd.Env = dir, append(env, asDaemon+"=1")
	return cmd
}

// start runs cmd until its log matches pattern, and returns the last submatch.
func start(t *testing.T, cmd *exec.Cmd, pattern string) string {
	t.Helper()
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return match[len(match)-1]
		}
		t.Log(lines.Text())
	}
	t.Fatalf("%v ended before it logged %q: %v", cmd.Args[1:], pattern, cmd.Wait())
	return ""
}

func stop(t *testing.T, cmd *exec.Cmd, signal syscall.Signal) {
	t.Helper()
	if err := cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v after %v: %v", cmd.Args[1:], signal, err)
	}
}

func TestServersStopCleanlyOnASignal(t *testing.T) {
	const serving = `serving.*"addr": "([^"]+)"`
	dir := workDir(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		meta := pfsd(t, dir, "meta --dir meta --key key")
		addr := start(t, meta, serving)
		disk := pfsd(t, dir, "io --dir disk", "PFS_META="+addr, "PFS_KEY=key")
		start(t, disk, serving)
		stop(t, disk, signal)
		stop(t, meta, signal)
	}
}

func TestSignalEndsTheWaitForTheMetadataServer(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	disk := pfsd(t, workDir(t), "io --dir disk --key key --meta "+silent.Addr().String())
	if err := disk.Start(); err != nil {
		t.Fatal(err)
	}
	if err := silent.(*net.TCPListener).SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	socket, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	stop(t, disk, syscall.SIGTERM)
}

func TestBadInputGivesOneLineAndChangesNothing(t *testing.T) {
	dir := workDir(t)
	for args, want := range map[string]string{
		"meta --key key":                                "--dir",
		"meta --dir data":                               "--key or PFS_KEY",
		"meta --dir data --key none":                    "no such file",
		"meta --dir . --key key":                        "not a pfs data folder",
		"meta --dir key --key key":                      "it is a file",
		"meta data":                                     "see pfsd meta --help",
		"io --dir data --key key":                       "--meta or PFS_META",
		"io --dir data --key key --meta 3334":           "only a number",
		"io --dir data --key key --replace two":         "--replace",
		"io --dir data --key key --meta :0 --replace 0": "from 1 up",
	} {
		out, err := pfsd(t, dir, args).CombinedOutput()
		if err == nil || strings.Count(string(out), "\n") != 1 || !strings.Contains(string(out), want) {
			t.Errorf("pfsd %s: %v and %q, want one line with %q", args, err, out, want)
		}
		if left, _ := os.ReadDir(dir); len(left) != 1 {
			t.Fatalf("pfsd %s left %v", args, left)
		}
	}
}
