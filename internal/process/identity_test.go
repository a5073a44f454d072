package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// settle waits until no more than that many searches are under way.
func settle(d *Identifier, searches int) {
	for len(d.searches) > searches {
		time.Sleep(time.Millisecond)
	}
}

func folderOf(t *testing.T, cgroup, environ string) string {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "cgroup"), []byte(cgroup), 0o600))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "environ"), []byte(environ), 0o600))
	return dir
}

func TestTheJobComesFromTheCgroupOrElseTheEnvironment(t *testing.T) {
	const variables = "OLD_SLURM_JOB_ID=1\x00SLURM_JOB_ID=7\x00"
	for name, c := range map[string]struct {
		cgroup, environ string
		want            uint32
	}{
		"cgroup v1":             {"5:pids:/system.slice/slurmd.service\n4:memory:/slurm/uid_1000/job_42/step_0/task_0\n", variables, 42},
		"v1 with a node's name": {"4:freezer:/slurm_node1/uid_1000/job_42\n0::/\n", variables, 42},
		"cgroup v2":             {"0::/system.slice/slurmstepd.scope/job_42/step_batch/user/task_0\n", variables, 42},
		"a cgroup with no id":   {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0\n", variables, 7},
		"not Slurm's cgroup":    {"0::/other/job_42\n", variables, 7},
		"no job":                {"0::/\n", "HOME=/\x00", 0},
		"not a number":          {"0::/\n", "SLURM_JOB_ID=\x1b[2J\x00", 0},
		"too large a number":    {"0::/\n", "SLURM_JOB_ID=99999999999\x00", 0},
	} {
		d := NewIdentifier()
		d.beginSearch(Program{}, folderOf(t, c.cgroup, c.environ))
		settle(d, 0)
		expect.Equal(t, name, d.Job(Program{}), c.want)
	}
}

func TestVariablesThatCannotBeReadHoldUpNoOne(t *testing.T) {
	d, stuck := NewIdentifier(), t.TempDir()
	expect.NoError(t, syscall.Mkfifo(filepath.Join(stuck, "environ"), 0o600))
	writer, err := os.OpenFile(filepath.Join(stuck, "environ"), os.O_RDWR, 0)
	expect.NoError(t, err)
	defer writer.Close()
	for pid := range uint32(2 * maxSearches) {
		d.beginSearch(Program{PID: pid}, stuck)
	}
	settle(d, cap(d.environments))
	other := Program{Name: "other"}
	d.beginSearch(other, folderOf(t, "0::/slurm/job_42\n", ""))
	settle(d, cap(d.environments))
	expect.Equal(t, "the job of another", d.Job(other), 42)
}

func TestIdentifyRealProcesses(t *testing.T) {
	child := exec.CommandContext(t.Context(), testenv.Program(t, "cat"))
	child.Env = []string{"SLURM_JOB_ID=42"}
	in, err := child.StdinPipe()
	expect.NoError(t, err)
	out, err := child.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, child.Start())
	defer func() { _, _ = in.Close(), child.Wait() }()
	// Once it answers, the kernel has set up its variables.
	_, _ = in.Write([]byte{0})
	_, _ = out.Read([]byte{0})
	d, pid, job := NewIdentifier(), uint32(child.Process.Pid), uint32(42)
	if ours := jobOfCgroup("/proc/self"); ours != 0 {
		job = ours
	}
	expect.Equal(t, "the child", d.Identify(pid), Program{pid, "cat"})
	settle(d, 0)
	expect.Equal(t, "its job", d.Job(Program{pid, "cat"}), job)

	threads, err := os.ReadDir("/proc/self/task")
	expect.NoError(t, err)
	expect.Equal(t, "the process of a thread", d.Identify(parseJob(threads[1].Name())).PID, uint32(os.Getpid()))
}
