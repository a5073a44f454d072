package watchdog

import (
	"fmt"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

// slowDisk takes a time to open or remove each file, which its name gives.
type slowDisk struct{ disk.Disk }

func (d slowDisk) Remove(name string) error {
	wait, _ := time.ParseDuration(name)
	time.Sleep(wait)
	return fs.ErrNotExist
}

func (d slowDisk) Open(name string) (disk.File, error) { return nil, d.Remove(name) }

func TestOnlyADiskWithoutProgressIsStalled(t *testing.T) {
	for name, call := range map[string]func(*Disk, string){
		"reads":  func(d *Disk, name string) { _, _ = d.Open(name) },
		"writes": func(d *Disk, name string) { _ = d.Remove(name) },
	} {
		synctest.Test(t, func(t *testing.T) {
			d := Watch(slowDisk{})
			worst := func(seconds int) (stalled time.Duration) {
				for range 4 * seconds {
					time.Sleep(time.Second / 4)
					stalled = max(stalled, d.Stalled())
				}
				return stalled
			}
			for i := range 10 {
				go call(d, fmt.Sprint(i+1, "s"))
			}
			if stalled := worst(11); stalled > time.Second {
				t.Errorf("a long queue of %s counts as stalled for %v", name, stalled)
			}
			go call(d, "10s")
			if stalled := worst(11); stalled < 9*time.Second || d.Stalled() != 0 {
				t.Errorf("one of the %s hung for %v, and now for %v", name, stalled, d.Stalled())
			}
		})
	}
}

func TestWhichErrorsAreFaults(t *testing.T) {
	for err, want := range map[error]bool{
		&fs.PathError{Err: syscall.EBADMSG}: true, syscall.EIO: true,
		syscall.ENOSPC: false, syscall.EMFILE: false, fs.ErrNotExist: false, wire.Errorf(syscall.EIO, "wrong checksum"): false,
	} {
		if IsFault(err) != want {
			t.Errorf("%v counts as a fault: %v", err, !want)
		}
	}
}
