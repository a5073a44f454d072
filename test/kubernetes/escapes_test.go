package kubernetes

import (
	"os"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestNamesStayInTheParent(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	names := []string{".", "..", "../../up", "/abs", "a/b", "a@/b", ".snapshots", "_x", "nul\x00", "ü", strings.Repeat("n", 300)}
	for _, name := range names {
		v := r.create(claim(name, mib))
		if s := r.snapshot(name, v); len(v) > 128 || len(s) > 128 {
			t.Errorf("the handles %q and %q are too long", v, s)
		}
	}
	expect.Equal(t, "the root", r.names("/"), "kubernetes")
	expect.Equal(t, "the parent", r.names("kubernetes"), "locks snapshots volumes")
	expect.Equal(t, "volumes", len(strings.Fields(r.names("kubernetes/volumes"))), len(names))
	expect.Equal(t, "snapshots", len(strings.Fields(r.names("kubernetes/snapshots"))), len(names))
}

func TestHandlesStayInTheirParents(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", mib))
	r.sh(r.admin.Dir, "mkdir -p private/sub shared/set/sub shared2; echo data >shared/set/f")
	pod := r.use("/shared/set")
	expect.File(t, pod+"/f", []byte("data\n"))
	r.sh(pod, "ln -s ../../private up; ln -s sub near; ln -s "+r.Dir+" host")

	for _, c := range []struct {
		handle string
		code   codes.Code
		says   string
	}{
		{"/private", codes.InvalidArgument, "outside /shared"},
		{"/shared2", codes.InvalidArgument, "outside /shared"},
		{"/shared/../private", codes.InvalidArgument, "not a plain path"},
		{"/shared//set", codes.InvalidArgument, "not a plain path"},
		{"/shared/set/up", codes.FailedPrecondition, "symbolic link"},
		{"/shared/set/up/sub", codes.FailedPrecondition, "symbolic link"},
		{"/shared/set/near", codes.FailedPrecondition, "symbolic link"},
		{"/shared/set/host", codes.FailedPrecondition, "symbolic link"},
		{"/shared/set/f", codes.FailedPrecondition, "plain folder"},
		{"/shared/absent", codes.NotFound, "no folder"},
		{"../../private@/kubernetes", codes.NotFound, "no handle"},
		{"shared/set", codes.NotFound, "no handle"},
	} {
		req := r.forPod(c.handle)
		refused(t, r.tryPublish(req), c.code, c.says)
		_, err := os.Lstat(req.TargetPath)
		expect.Error(t, "the target of "+c.handle, err, os.ErrNotExist)
	}
	refused(t, failure(r.expand("/shared/set", mib)), codes.InvalidArgument, "static volume")
	refused(t, failure(r.controller.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "s", SourceVolumeId: "/shared/set"})), codes.InvalidArgument, "static volume")

	mount := r.Mount().Dir
	r.node = r.startNode(mount, "--static-parent", "/")
	for _, handle := range []string{"/", "/kubernetes", "/kubernetes/volumes/v/data"} {
		refused(t, r.tryPublish(r.forPod(handle)), codes.InvalidArgument, "overlaps")
	}
	refused(t, r.unpublish(v, mount), codes.FailedPrecondition, "not a volume")
	r.node = r.startNode(mount, "--static-parent", "")
	refused(t, r.tryPublish(r.forPod("/shared/set")), codes.InvalidArgument, "staticParent")
}

func TestNodeNeedsTheClustersRoot(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	v := r.create(claim("v", mib))
	r.sh(r.Dir, "mkdir -p local/kubernetes/volumes/v/data")
	r.node = r.startNode(r.Path("local"))
	refused(t, r.tryPublish(r.forPod(v)), codes.Unavailable, "not mounted")
	r.node = r.startNode(r.Mount("--subfolder", "/kubernetes").Dir)
	refused(t, r.tryPublish(r.forPod(v)), codes.FailedPrecondition, "mount of one folder")
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	r.PFS("key", "issue", "--user", "nobody", "user.key")
	r.sh(r.Dir, "echo keep >file")
	for command, says := range map[string]string{
		"node":                                             "--socket is missing",
		"node --socket s --mount /m":                       "--node-id is missing",
		"node --socket s --node-id n":                      "--mount",
		"node --socket s --parent /":                       "not a folder below",
		"node --socket s --parent /a/..":                   "not a folder below",
		"node --socket s --static-parent x":                "--static-parent",
		"node --socket s --driver-name A_B":                "--driver-name",
		"node --socket file --node-id n --mount /m":        "not a socket",
		"controller --socket s --key user.key":             "takes the cluster key",
		"supervise m":                                      "--ready-file is missing",
		"supervise --ready-file ready m -- --no-such-flag": "status 1 before the mount worked",
	} {
		result := r.Try(r.Command(append([]string{"pfscsi"}, strings.Fields(command)...)...)...)
		expect.Equal(t, "the status of "+command, result.Status, 1)
		expect.Text(t, result.Stderr, says)
	}
	expect.File(t, r.Path("file"), []byte("keep\n"))
}
