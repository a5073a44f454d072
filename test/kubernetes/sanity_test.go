package kubernetes

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestSanitySuite(t *testing.T) {
	t.Parallel()
	sanity, r := testenv.Program(t, "csi-sanity"), start(t)
	out := r.Run(sanity, "--ginkgo.no-color", "--csi.endpoint", "unix://"+r.node.socket, "--csi.controllerendpoint", "unix://"+r.controller.socket,
		"--csi.mountdir", r.Path("target"), "--csi.stagingdir", r.Path("staging"))
	// The suite skips the cases of each capability that a driver does not claim.
	passed := regexp.MustCompile(`SUCCESS! -- (\d+) Passed.*`).FindStringSubmatch(out)
	if passed == nil {
		t.Fatalf("no verdict in:\n%s", out)
	}
	t.Log(passed[0])
	if n, _ := strconv.Atoi(passed[1]); n < 55 {
		t.Errorf("only %d cases ran", n)
	}
	expect.Equal(t, "volumes left", r.names("kubernetes/volumes"), "")
	expect.Equal(t, "snapshots left", r.names("kubernetes/snapshots"), "")
}
