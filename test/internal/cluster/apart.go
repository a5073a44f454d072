package cluster

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// workshopVar is set for a test that runs apart. It names the folder of the binary that started it.
const workshopVar = "PFS_TEST_WORKSHOP"

// Apart makes a top-level test parallel, and runs it in a process of its own, so that
// no other test's processes get its open files. It reports whether it has done so:
//
//	if cluster.Apart(t) {
//		return
//	}
//
// If -run names subtests, then the test stays in this process, and is not parallel.
func Apart(t *testing.T) bool {
	t.Helper()
	if os.Getenv(workshopVar) != "" || strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return false
	}
	t.Parallel()
	w, err := openWorkshop()
	if err != nil {
		t.Fatal(err)
	}
	// Of two values for a flag, the later one counts.
	own := []string{"-test.run=^" + t.Name() + "$", "-test.count=1", "-test.v=true", "-test.testlogfile="}
	cmd := exec.Command(os.Args[0], slices.Concat(os.Args[1:], own)...)
	// go test reuses a result unless a variable that this process read has changed.
	cmd.Env = append(os.Environ(), workshopVar+"="+w.dir, "CI="+os.Getenv("CI"), "PATH="+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// Pdeathsig comes when the parent thread ends, so keep that one.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	t.Logf("in its own process:\n%s", out)
	switch verdict := regexp.MustCompile(`(?m)^--- (PASS|SKIP): ` + t.Name() + ` `).FindSubmatch(out); {
	case err != nil:
		t.Fatal(err)
	case verdict == nil:
		t.Fatal("the test did not run to its end")
	case string(verdict[1]) == "SKIP":
		t.SkipNow()
	}
	return true
}
