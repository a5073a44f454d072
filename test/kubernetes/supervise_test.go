package kubernetes

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// What a supervisor logs.
const (
	standingBy = "another pod has the mount"
	lingering  = "waiting for another pod"
)

// startSupervised returns a rig whose node has no mount yet.
func startSupervised(t *testing.T) *rig {
	r := startWithoutNode(t)
	r.node = r.startNode(r.Path("cluster"))
	// The daemons are in no process group that the sandbox knows, but end with their connection.
	t.Cleanup(func() { _ = unix.Unmount(r.Path("cluster"), unix.MNT_FORCE|unix.MNT_DETACH) })
	return r
}

// mountPod returns the main process of a mount's pod, which is not yet started.
func (r *rig) mountPod(name, linger string, flags ...string) *cluster.Process {
	p := r.Daemon(name, cluster.Serving, slices.Concat([]string{"env", "pfscsi", "supervise", "--ready-file", name + ".ready", "--linger", linger,
		"cluster", "--", "--meta", r.Addr, "--key", r.KeyFile}, flags)...)
	p.Env = []string{"TMPDIR=" + r.Dir}
	return p
}

func (r *rig) mountDaemon() (pid int) {
	r.t.Helper()
	cluster.Await(r.t, "the mount's daemon", func() bool {
		p, _ := handover.Find(r.Path("cluster")) // there is none while it restarts
		if p != nil {
			pid = p.PID
			p.Close()
		}
		return p != nil
	})
	return pid
}

func TestPodsDoNotNoticeTheMountsUpgrade(t *testing.T) {
	t.Parallel()
	r := startSupervised(t)
	first, second, third, fourth := r.mountPod("first", "1m", "--hard", "--timeout=7s"), r.mountPod("second", "1m", "--timeout=8s"), r.mountPod("third", "1m"), r.mountPod("fourth", "1m")
	first.Start()
	w := r.startWriter(r.use(r.create(claim("v", 16*mib))))

	// An upgrade that fails never gets ready, and leaves the old pod serving.
	broken := r.mountPod("broken", "1m", "--key", "absent.key")
	broken.Launch()
	expect.Equal(t, "the status of a broken pod", broken.Wait(), 1)
	expect.Error(t, "its ready file", failure(os.Stat(r.Path("broken.ready"))), os.ErrNotExist)
	w.awaitProgress()

	// One that works. The old pod does not take the mount back, even if kubelet restarts its container.
	second.Start()
	expect.File(t, r.Path("second.ready"), nil)
	daemon, err := handover.Find(r.Path("cluster"))
	expect.NoError(t, err)
	daemon.Close()
	expect.Text(t, strings.Join(daemon.Arguments, " "), "--hard=false", "--timeout=8s")
	first.AwaitOutput(standingBy)
	first.Kill()
	first.Launch()
	first.AwaitOutput(standingBy)
	first.Stop()
	expect.Equal(t, "mounts by the first pod", strings.Count(first.Log(), cluster.Mounted), 1)
	w.awaitProgress()

	// A pod is deleted before its successor has started.
	expect.NoError(t, syscall.Kill(-second.PID(), syscall.SIGTERM))
	second.AwaitOutput(lingering)
	w.awaitProgress()
	third.Start()
	expect.Equal(t, "the status of a deleted pod", second.Wait(), 0)
	w.awaitProgress()

	// An upgrade is rolled back just after its take-over.
	fourth.Start()
	third.AwaitOutput(standingBy)
	fourth.Stop()
	w.finish("v")
	expect.Equal(t, "mounts by the third pod", strings.Count(third.Log(), cluster.Mounted), 2)
}

func TestMountComesBack(t *testing.T) {
	t.Parallel()
	r := startSupervised(t)
	req := r.forPod(r.create(claim("v", mib)))
	refused(t, r.tryPublish(req), codes.Unavailable, "not mounted")
	keeper := r.mountPod("keeper", "0s")
	keeper.Start()
	pod := r.publish(req)
	r.sh(pod, "echo data >f")

	crashed := r.mountDaemon()
	expect.NoError(t, syscall.Kill(crashed, syscall.SIGKILL))
	cluster.Await(t, "another daemon", func() bool { return r.mountDaemon() != crashed })
	expect.Equal(t, "the file after a crash", r.sh(pod, "cat f"), "data\n")
	expect.Equal(t, "starts by the supervisor", strings.Count(keeper.Log(), cluster.Serving), 1)

	// With no successor, even a daemon that the guard has started is told to unmount.
	keeper.Stop()
	expect.Equal(t, "the node has its mount", slices.Contains(r.Mounts(), r.Path("cluster")), false)
	expect.Error(t, "the pod's mount", unix.Statfs(pod, new(unix.Statfs_t)), syscall.ENOTCONN)

	keeper.Start()
	expect.Equal(t, "the file in a new mount", r.sh(r.publish(req), "cat f"), "data\n")
	expect.NoError(t, r.unpublish(req.VolumeId, pod))

	expect.NoError(t, unix.Unmount(r.Path("cluster"), 0))
	cluster.Await(t, "a new mount", func() bool { return strings.Count(keeper.Output(), cluster.Serving) == 2 })
	expect.Equal(t, "the file after an unmount", r.sh(r.publish(req), "cat f"), "data\n")
}
