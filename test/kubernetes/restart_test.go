package kubernetes

import (
	"os"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A writer is a pod's process. It counts into a file that it keeps open, and makes and renames
// another each time. It ends at its first error.
type writer struct {
	*cluster.Process
	r   *rig
	pod string
}

func (r *rig) startWriter(pod string) writer {
	const script = `cd "$0"; exec 3>count; echo writing
		i=0; until [ -e stop ]; do i=$((i+1)); echo $i >&3; echo $i >next; mv next last; sleep 0.01; done`
	w := writer{r.Daemon("writer", "writing", "sh", "-ec", script, pod), r, pod}
	w.Start()
	return w
}

func (w writer) awaitProgress() {
	w.r.t.Helper()
	size := func() int64 {
		info, err := os.Stat(w.pod + "/count")
		expect.NoError(w.r.t, err)
		return info.Size()
	}
	before := size()
	cluster.Await(w.r.t, "the writer to go on", func() bool { return size() > before+10 || !w.Running() })
	expect.Equal(w.r.t, "what the writer has printed", w.Log(), "writing\n")
}

// finish checks, through another mount, that no write was lost or repeated.
func (w writer) finish(volume string) {
	w.r.t.Helper()
	w.awaitProgress()
	w.r.sh(w.pod, "touch stop")
	expect.Equal(w.r.t, "the writer's status", w.Wait(), 0)
	data := w.r.admin.Path("kubernetes/volumes", volume, "data")
	last := strings.TrimSpace(w.r.sh(data, "cat last"))
	expect.File(w.r.t, data+"/count", []byte(w.r.Run("seq", last)))
}

func TestPodsDoNotNoticeTheDriverRestart(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", 16*mib))
	req := r.forPod(v)
	w := r.startWriter(r.publish(req))
	mounts := len(r.Mounts())
	for _, end := range []func(*cluster.Process){(*cluster.Process).Stop, (*cluster.Process).Kill} {
		end(r.node.Process)
		end(r.controller.Process)
		w.awaitProgress()
		r.node.Start()
		r.controller.Start()
		r.publish(req)
		expect.Equal(t, "the handle", r.create(claim("v", 16*mib)), v)
		expect.Equal(t, "mounts", len(r.Mounts()), mounts)
	}
	w.finish("v")
	expect.NoError(t, r.unpublish(v, w.pod))
}
