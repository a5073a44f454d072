package kubernetes

import (
	"os"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// as runs a script as a pod's user, with one further group.
func (r *rig) as(uid, group, dir, script string) cluster.Result {
	return r.Try("setpriv", "--reuid", uid, "--regid", uid, "--groups", group, "env", "-C", dir, "sh", "-ec", script)
}

func TestPodsOnTwoNodesShareAFile(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", mib))
	first := r.use(v)
	r.node = r.startNode(r.Mount().Dir)
	second := r.use(v)
	expect.Equal(t, "the writer", r.as("1000", "1000", first, "echo hello >f"), cluster.Result{})
	expect.Equal(t, "the reader", r.as("2000", "2000", second, "cat f"), cluster.Result{Stdout: "hello\n"})
}

func TestPublishAndUnpublishCanBeRepeated(t *testing.T) {
	t.Parallel()
	r := start(t)
	v, other := r.create(claim("v", mib)), r.create(claim("other", mib))
	before, req := r.Mounts(), r.forPod(v)
	r.publish(req)
	pod := r.publish(req)
	expect.Equal(t, "mounts", len(r.Mounts()), len(before)+1)
	r.sh(pod, "echo data >f")

	req.Readonly = true
	refused(t, r.tryPublish(req), codes.AlreadyExists, "already has a mount")
	req.Readonly, req.VolumeId = false, other
	refused(t, r.tryPublish(req), codes.AlreadyExists, "volumes/v/data")
	single := r.forPod(v)
	single.VolumeCapability = capability(csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER)
	refused(t, r.tryPublish(single), codes.FailedPrecondition, "single pod")

	for range 2 {
		expect.NoError(t, r.unpublish(v, pod))
	}
	expect.Equal(t, "the mounts are as before", slices.Equal(r.Mounts(), before), true)
	expect.Error(t, "the target", failure(os.Lstat(pod)), os.ErrNotExist)
	expect.File(t, r.publish(single)+"/f", []byte("data\n"))

	r.sh(r.Dir, "mkdir full; echo keep >full/f")
	refused(t, r.unpublish(v, r.Path("full")), codes.Internal, "not empty")
}

func TestReadOnlyAndMountOptions(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", mib))
	writer := r.use(v)
	byFlag, byMode, byOption := r.forPod(v), r.forPod(v), r.forPod(v)
	byFlag.Readonly = true
	byMode.VolumeCapability = capability(csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY)
	byOption.VolumeCapability.GetMount().MountFlags = []string{"ro,noexec"}
	for _, req := range []*csi.NodePublishVolumeRequest{byFlag, byMode, byOption} {
		r.publish(req)
		pod := r.publish(req)
		r.sh(writer, "echo true >f; chmod +x f")
		expect.File(t, pod+"/f", []byte("true\n"))
		for _, change := range []string{"touch new", "echo >>f", "pfs rm f", "pfs snapshot create . s"} {
			expect.Text(t, r.as("0", "0", pod, change).Stderr, "ead-only")
		}
	}
	r.sh(byFlag.TargetPath, "./f")
	expect.Text(t, r.as("0", "0", byOption.TargetPath, "./f").Stderr, "Permission denied")

	bad := r.forPod(v)
	bad.VolumeCapability.GetMount().MountFlags = []string{"hard"}
	refused(t, r.tryPublish(bad), codes.InvalidArgument, `"hard"`)
}

func TestFSGroup(t *testing.T) {
	t.Parallel()
	r := start(t)
	req := claim("v", mib)
	req.Parameters = map[string]string{"mode": "700"}
	v := r.create(req)
	plain := r.use(v)
	r.sh(r.admin.Dir, "mkdir -p shared/set")
	r.sh(r.Dir, "touch outside")
	r.sh(plain, `mkdir -m 700 d; touch d/f "$(printf '\377')" fixed; chmod 600 d/f; chattr +i fixed; mkfifo pipe; ln -s `+r.Path("outside")+" link")
	withGroup := func(handle string, readOnly bool) string {
		req := r.forPod(handle)
		req.Readonly, req.VolumeCapability.GetMount().VolumeMountGroup = readOnly, "3000"
		return r.publish(req)
	}
	const rights = "stat -c '%a %g' "

	expect.Equal(t, "after a read-only pod", r.sh(withGroup(v, true), rights+"."), "700 0\n")
	expect.Equal(t, "a static volume", r.sh(withGroup("/shared/set", false), rights+"."), "755 0\n")

	pod := withGroup(v, false)
	expect.Equal(t, "the volume", r.sh(pod, rights+`. d d/f "$(printf '\377')" pipe fixed`), "2770 3000\n2770 3000\n660 3000\n664 3000\n664 3000\n644 0\n")
	expect.Equal(t, "the link's target", r.sh(r.Dir, rights+"outside"), "644 0\n")
	expect.Equal(t, "a member", r.as("1000", "3000", pod, "echo >d/f; umask 077; touch d/new"), cluster.Result{})
	expect.Text(t, r.as("1000", "4000", pod, "true").Stderr, "Permission denied")
	expect.Equal(t, "a new file after a second pod", r.sh(withGroup(v, false), rights+"d/new"), "600 3000\n")
}
