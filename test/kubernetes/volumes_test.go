package kubernetes

import (
	"fmt"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func (r *rig) usage(handle, target string) (bytes, files *csi.VolumeUsage) {
	r.t.Helper()
	reply, err := r.node.NodeGetVolumeStats(r.t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: handle, VolumePath: target})
	expect.NoError(r.t, err)
	return reply.Usage[0], reply.Usage[1]
}

func (r *rig) expand(handle string, bytes int64) (int64, error) {
	reply, err := r.controller.ControllerExpandVolume(r.t.Context(), &csi.ControllerExpandVolumeRequest{VolumeId: handle, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes}})
	return reply.GetCapacityBytes(), err
}

func TestSizeIsEnforcedAndGrows(t *testing.T) {
	t.Parallel()
	r := start(t)
	req := claim("v", 4*mib)
	req.Parameters = map[string]string{"files": "5"}
	v := r.create(req)
	pod := r.use(v)
	fill := []string{"dd", "if=/dev/zero", "of=" + pod + "/f", "bs=1M", "count=8", "conv=fsync"}
	expect.Text(t, r.Try(fill...).Stderr, "Disk quota exceeded")
	bytes, files := r.usage(v, pod)
	if bytes.Total != 4*mib || bytes.Used < 3*mib || bytes.Available > mib || files.Total != 5 || files.Used != 2 {
		t.Errorf("a full volume has %v and %v", bytes, files)
	}

	for _, asked := range []int64{32 * mib, 32 * mib, 8 * mib} {
		size, err := r.expand(v, asked)
		expect.NoError(t, err)
		expect.Equal(t, "size", size, 32*mib)
	}
	r.Run(fill...)
	bytes, _ = r.usage(v, pod)
	expect.Equal(t, "size in the pod", bytes.Total, 32*mib)
	expect.Text(t, r.Try("env", "-C", pod, "touch", "a", "b", "c", "d").Stderr, "'d': Disk quota exceeded")

	r.sh(r.admin.Dir, "pfs quota set --bytes 100M kubernetes/volumes/v/data")
	expect.NoError(t, failure(r.expand(v, 64*mib)))
	expect.Text(t, r.sh(r.admin.Dir, "pfs quota get --json kubernetes/volumes/v/data"), "104857600")
}

func TestClass(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.sh(r.admin.Dir, "mkdir kubernetes; pfs layout set --durable fsync kubernetes; setfacl -d -m u:77:rwx kubernetes")
	req := claim("v", 16*mib)
	req.Parameters = map[string]string{"copies": "2", "stripe_size": "4M", "mode": "2770", "uid": "5", "gid": "6", "csi.storage.k8s.io/pvc/name": "x"}
	pod := r.use(r.create(req))
	expect.Equal(t, "the top folder", r.sh(pod, "stat -c '%a %u %g' .; getfacl -s ."), "2770 5 6\n")
	expect.Text(t, r.sh(pod, "touch f; pfs layout get --json f"), `"copies": 2`, `"stripe_size": 4194304`)

	req.Parameters["copies"] = "1"
	refused(t, failure(r.controller.CreateVolume(t.Context(), req)), codes.AlreadyExists, "copies=2")

	for _, bad := range [][3]string{
		{"copys", "2", `"copys"`}, {"copies", "9", `"copies"`}, {"mode", "999", "octal"}, {"uid", "-1", "number of a user"},
		{"servers", "7", "the cluster refuses"}, {"pool", "absent", "the cluster refuses"},
	} {
		req := claim("bad", mib)
		req.Parameters = map[string]string{bad[0]: bad[1]}
		refused(t, failure(r.controller.CreateVolume(t.Context(), req)), codes.InvalidArgument, bad[2])
	}
	block := claim("bad", mib)
	block.VolumeCapabilities[0].AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	refused(t, failure(r.controller.CreateVolume(t.Context(), block)), codes.InvalidArgument, "block device")
	expect.Equal(t, "volumes", r.names("kubernetes/volumes"), "v")
}

func TestTwoControllersMakeEachVolumeOnce(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	var calls errgroup.Group
	for _, c := range slices.Repeat([]controller{r.controller, r.startController()}, 2) {
		for i := range 3 {
			calls.Go(func() (err error) {
				for err = status.Error(codes.Aborted, ""); status.Code(err) == codes.Aborted; {
					_, err = c.CreateVolume(t.Context(), claim(fmt.Sprint("v", i), mib))
				}
				return err
			})
		}
	}
	expect.NoError(t, calls.Wait())
	expect.Equal(t, "folders", r.sh(r.admin.Path("kubernetes/volumes"), "echo */*"), "v0/data v1/data v2/data\n")
}

func TestDeleteRemovesOnlyWhatItKnows(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	refused(t, r.delete("v@/kubernetes"), codes.FailedPrecondition, "another cluster")
	v := r.create(claim("v", mib))
	r.sh(r.admin.Dir, `mkdir -p shared/set kubernetes/volumes/theirs/data kubernetes/volumes/other/deleted-1
		echo keep | tee shared/set/f kubernetes/volumes/theirs/data/f kubernetes/volumes/other/deleted-1/f
		ln -s ../../shared kubernetes/volumes/link
		cd kubernetes/volumes/v/data; echo mine >f; ln -s /shared/set abs; ln -s ../../../../shared rel`)
	before := r.sh(r.admin.Dir, "find . | sort")

	for _, static := range []string{"/shared/set", "/kubernetes", "/kubernetes/volumes/v", "/"} {
		refused(t, r.delete(static), codes.InvalidArgument, "static volume")
	}
	for _, never := range []string{"@/kubernetes", ".@/kubernetes", "..@/kubernetes", "../../shared@/kubernetes", "v/data@/kubernetes", "v@/kubernetes/", "v"} {
		expect.NoError(t, r.delete(never))
	}
	refused(t, r.delete("v@/elsewhere"), codes.FailedPrecondition, "was made in /elsewhere")
	refused(t, r.delete("theirs@/kubernetes"), codes.FailedPrecondition, "leaves it alone")
	refused(t, r.delete("other@/kubernetes"), codes.FailedPrecondition, "leaves it alone")
	refused(t, r.delete("link@/kubernetes"), codes.FailedPrecondition, "symbolic link")
	refused(t, failure(r.controller.CreateVolume(t.Context(), claim("theirs", mib))), codes.FailedPrecondition, "leaves it alone")
	expect.Equal(t, "the cluster", r.sh(r.admin.Dir, "find . | sort"), before)

	for range 2 {
		expect.NoError(t, r.delete(v))
	}
	expect.Equal(t, "volumes", r.names("kubernetes/volumes"), "link other theirs")
	expect.File(t, r.admin.Path("shared/set/f"), []byte("keep\n"))

	// The manual's way to get a deleted volume back.
	r.sh(r.admin.Dir, "pfs trash restore --to rescued kubernetes/volumes/v")
	expect.Equal(t, "the rescued file", r.sh(r.admin.Dir, "cat rescued/deleted-*/f"), "mine\n")
}

func TestDeleteStopsAtWhatIsProtected(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", mib))
	pod := r.use(v)
	r.sh(pod, "mkdir d; echo old >d/f; pfs snapshot create d mine")
	expect.NoError(t, r.unpublish(v, pod))

	refused(t, r.delete(v), codes.FailedPrecondition, `/d": `)
	refused(t, r.tryPublish(r.forPod(v)), codes.NotFound, "no folder")
	home := r.admin.Path("kubernetes/volumes/v")
	expect.Equal(t, "the pod's snapshot", r.sh(home, "cd deleted-*; cat d/.snapshots/mine/f; pfs snapshot delete d mine"), "old\n")
	expect.NoError(t, r.delete(v))
	expect.Equal(t, "volumes", r.names("kubernetes/volumes"), "")
}
