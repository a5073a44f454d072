package kubernetes

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	testenv.Overlap(4)
	os.Exit(m.Run())
}

// A rig is a cluster with a controller and one node.
type rig struct {
	*cluster.Cluster
	t *testing.T
	// admin is a mount of the cluster's root that is not the node's.
	admin      *cluster.Mount
	controller controller
	node       node
	pods       int
}

type controller struct {
	*service
	csi.ControllerClient
}

type node struct {
	*service
	csi.NodeClient
}

type service struct {
	*cluster.Process
	socket string
	conn   *grpc.ClientConn
}

func start(t *testing.T) *rig {
	r := startWithoutNode(t)
	r.node = r.startNode(r.Mount().Dir)
	return r
}

func startWithoutNode(t *testing.T) *rig {
	testenv.Root(t)
	r := &rig{Cluster: cluster.Start(t, cluster.Config{Servers: 2, SessionTimeout: 3 * time.Second}), t: t}
	r.admin, r.controller = r.Mount(), r.startController()
	return r
}

func (r *rig) startController(flags ...string) controller {
	s := r.serve("controller", append([]string{"--meta", r.Addr, "--key", r.KeyFile}, flags...))
	return controller{s, csi.NewControllerClient(s.conn)}
}

func (r *rig) startNode(mount string, flags ...string) node {
	s := r.serve("node", append([]string{"--node-id", "node1", "--mount", mount}, flags...))
	return node{s, csi.NewNodeClient(s.conn)}
}

func (r *rig) serve(kind string, flags []string) (s *service) {
	dir, err := os.MkdirTemp(r.Dir, "")
	expect.NoError(r.t, err)
	s = &service{socket: dir + "/csi"}
	s.Process = r.Daemon(kind, cluster.Serving, append([]string{"env", "pfscsi", kind, "--socket", s.socket, "--static-parent", "/shared"}, flags...)...)
	s.Start()
	s.conn, err = grpc.NewClient("unix://"+s.socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1}, MinConnectTimeout: time.Minute}))
	expect.NoError(r.t, err)
	r.t.Cleanup(func() { s.conn.Close() })
	return s
}

// sh runs a script that must succeed.
func (r *rig) sh(dir, script string) string {
	r.t.Helper()
	return r.Run("env", "-C", dir, "sh", "-ec", script)
}

// names returns what a folder of the cluster has, with spaces between.
func (r *rig) names(folder string) string {
	r.t.Helper()
	return strings.Join(strings.Fields(r.Run("ls", "-A", r.admin.Path(folder))), " ")
}

// persist repeats a call while it gives the codes for which Kubernetes expects it to be under way.
func persist[T any](t *testing.T, call func() (T, error)) (reply T) {
	t.Helper()
	var err error
	cluster.Await(t, "a call to be carried out", func() bool {
		reply, err = call()
		return status.Code(err) != codes.Aborted && status.Code(err) != codes.Unavailable
	})
	expect.NoError(t, err)
	return reply
}

func failure[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, code codes.Code, says string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want %s with %q", err, code, says)
	}
}

func capability(mode csi.VolumeCapability_AccessMode_Mode) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: mode},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	}
}

func claim(name string, bytes int64) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes},
		VolumeCapabilities: []*csi.VolumeCapability{capability(csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER)},
	}
}

func (r *rig) create(req *csi.CreateVolumeRequest) string {
	r.t.Helper()
	return persist(r.t, func() (*csi.CreateVolumeResponse, error) { return r.controller.CreateVolume(r.t.Context(), req) }).Volume.VolumeId
}

func (r *rig) delete(handle string) error {
	return failure(r.controller.DeleteVolume(r.t.Context(), &csi.DeleteVolumeRequest{VolumeId: handle}))
}

// forPod returns the request that gives a new pod a volume.
func (r *rig) forPod(handle string) *csi.NodePublishVolumeRequest {
	r.pods++
	return &csi.NodePublishVolumeRequest{
		VolumeId: handle, TargetPath: r.Path(fmt.Sprint("pod", r.pods)),
		VolumeCapability: capability(csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER),
	}
}

func (r *rig) tryPublish(req *csi.NodePublishVolumeRequest) error {
	return failure(r.node.NodePublishVolume(r.t.Context(), req))
}

func (r *rig) publish(req *csi.NodePublishVolumeRequest) string {
	r.t.Helper()
	persist(r.t, func() (any, error) { return nil, r.tryPublish(req) })
	return req.TargetPath
}

// use returns a new pod's folder for a volume.
func (r *rig) use(handle string) string {
	r.t.Helper()
	return r.publish(r.forPod(handle))
}

func (r *rig) unpublish(handle, target string) error {
	return failure(r.node.NodeUnpublishVolume(r.t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: handle, TargetPath: target}))
}
