// Package supervisor is the main process of the container that holds a node's mount.
//
// kubelet restarts a container whose main process ends, and kills all else in it. But a mount's daemon
// ends when another takes over, and changes its pid when its guard replaces it after a crash. So a
// supervisor lives as long as its pod, and serves as long as any of its descendants lives.
//
// During an upgrade a node has two such pods, which agree through a lock on a file beside the mount. A
// supervisor shares that lock while it serves and means to go on. A new pod takes over at once. One that
// has served before starts again only if nobody has the lock, so two never take turns.
package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// poll is how often the lock and the descendants are looked at.
const poll = 100 * time.Millisecond

// Config describes a supervisor.
type Config struct {
	// Dir is the mount point, and Flags are pfsmount's.
	Dir   string
	Flags []string
	// ReadyFile is made once the pod has served. It must outlive the container, but not the pod.
	ReadyFile string
	// Linger is how long a supervisor that is told to stop waits for a successor, before it unmounts.
	Linger time.Duration
	Log    *zap.Logger
}

// Run returns when ctx has ended and its daemon is gone, or when pfsmount has failed to start.
func (c Config) Run(ctx context.Context) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	lock, err := os.OpenFile(c.Dir+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	for {
		if err := c.awaitTurn(ctx, lock); err != nil || ctx.Err() != nil {
			return err
		}
		if err := c.serve(ctx, lock); err != nil || ctx.Err() != nil {
			return err
		}
	}
}

// awaitTurn returns with the lock shared, unless ctx ends first.
func (c Config) awaitTurn(ctx context.Context, lock *os.File) error {
	if _, err := os.Stat(c.ReadyFile); errors.Is(err, fs.ErrNotExist) {
		return flock(lock, unix.LOCK_SH)
	} else if err != nil {
		return err
	}
	for first := true; ; first = false {
		switch err := flock(lock, unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return flock(lock, unix.LOCK_SH)
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return err
		case first:
			c.Log.Info("another pod has the mount")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(poll):
		}
	}
}

// serve runs pfsmount until nothing is left of it, and lets go of the lock.
func (c Config) serve(ctx context.Context, lock *os.File) error {
	log, err := startRelay()
	if err != nil {
		return err
	}
	defer log.close()
	d, err := startDaemon(c.Dir, c.Flags, log.in)
	if err != nil {
		return err
	}
	defer d.close()
	ready, err := d.awaitReady(ctx)
	if ready {
		// Giving up now would unmount under the pods, so a failure only holds up the rollout.
		if err := os.WriteFile(c.ReadyFile, nil, 0o644); err != nil {
			c.Log.Error("cannot mark the pod as ready", zap.Error(err))
		}
		c.Log.Info("serving", zap.String("mount", c.Dir))
		d.awaitEnd(ctx)
	}
	err = errors.Join(err, flock(lock, unix.LOCK_UN))
	if d.lives() {
		c.retire(d)
	}
	return err
}

// retire gives a successor time to take over. Kubernetes starts one as soon as this pod is deleted.
func (c Config) retire(d *daemon) {
	c.Log.Info("waiting for another pod to take over", zap.Duration("linger", c.Linger))
	lingering, cancel := context.WithTimeout(context.Background(), c.Linger)
	defer cancel()
	if d.awaitEnd(lingering); d.lives() {
		c.Log.Warn("no pod has taken over, so the mount ends")
		d.terminate(c.Log)
	}
}

func flock(f *os.File, how int) error {
	return os.NewSyscallError("flock "+f.Name(), unix.Flock(int(f.Fd()), how))
}
