package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestProcessesComeBack(t *testing.T) {
	c := Start(t, Config{Servers: 2, SessionTimeout: 2 * time.Second})
	m := c.Mount()
	want := bytes.Repeat([]byte("stripes"), 500_000)
	if err := os.WriteFile(m.Path("f"), want, 0o644); err != nil {
		t.Fatal(err)
	}
	c.IO[0].Kill()
	c.IO[0].Start()
	c.IO[1].Freeze()
	c.IO[1].Thaw()
	m.Restart()
	c.Meta.Restart()
	if got, err := os.ReadFile(m.Path("f")); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes, %v; want the %d that were written", len(got), err, len(want))
	}
}

const fateVar = "CLUSTER_TEST_FATE"

// TestNothingIsLeft runs itself in a second binary, which gets stuck on a mount.
func TestNothingIsLeft(t *testing.T) {
	testenv.FUSE(t)
	if fate := os.Getenv(fateVar); fate != "" {
		getStuck(t, fate)
		return
	}
	for fate, says := range map[string]string{"watchdog": "log of mnt1", "panic": "panic: timed out"} {
		t.Run(fate, func(t *testing.T) {
			cmd := exec.Command(os.Args[0], "-test.run=^TestNothingIsLeft$")
			cmd.Env = append(os.Environ(), fateVar+"="+fate)
			out, err := cmd.CombinedOutput()
			found := regexp.MustCompile(`sandbox (.+), process (\d+)`).FindStringSubmatch(string(out))
			if err == nil || found == nil || !strings.Contains(string(out), says) {
				t.Fatalf("the stuck test ended with %v, and did not say %q:\n%s", err, says, out)
			}
			Await(t, "the mount, the folder and the server to go", func() bool {
				mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(found[1]))
				_, folder := os.Stat(found[1])
				_, process := os.Readlink("/proc/" + found[2] + "/exe")
				return err == nil && len(mounts) == 0 && errors.Is(folder, fs.ErrNotExist) && process != nil
			})
		})
	}
}

func getStuck(t *testing.T, fate string) {
	c := Start(t, Config{})
	m := c.Mount()
	fmt.Println("sandbox " + c.Dir + ", process " + strconv.Itoa(c.Meta.PID()))
	m.Freeze()
	if fate == "watchdog" {
		c.SetLimit(100 * time.Millisecond)
	} else {
		time.AfterFunc(100*time.Millisecond, func() { panic("timed out") })
	}
	t.Log(os.Mkdir(m.Path("d"), 0o755))
}

// TestApartPassesOnTheVerdict runs itself in a second binary, which runs it apart in a third.
func TestApartPassesOnTheVerdict(t *testing.T) {
	if fate := os.Getenv(fateVar); fate != "" {
		if !Apart(t) {
			t.Log("the parent is", os.Getppid())
			map[string]func(){"pass": func() {}, "skip": t.SkipNow, "fail": t.Fail, "exit": func() { syscall.Exit(0) }}[fate]()
		}
		return
	}
	for fate, verdict := range map[string]string{"pass": "PASS", "skip": "SKIP", "fail": "FAIL", "exit": "FAIL"} {
		t.Run(fate, func(t *testing.T) {
			cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestApartPassesOnTheVerdict$")
			cmd.Env = append(os.Environ(), fateVar+"="+fate)
			out, err := cmd.CombinedOutput()
			expect.Text(t, string(out), "\n--- "+verdict, fmt.Sprintln("the parent is", cmd.Process.Pid))
			expect.Equal(t, "failure", err != nil, verdict == "FAIL")
		})
	}
}
