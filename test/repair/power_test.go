package repair

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// dropDisks makes the servers' disks forget what was not synced, all at one moment,
// and mounts them again. The servers are left dead.
func (r *rig) dropDisks(servers ...*cluster.Server) {
	r.t.Helper()
	for _, s := range servers {
		s.Freeze()
	}
	for _, s := range servers {
		r.disks[s].Drop()
		s.Kill()
	}
	for _, s := range servers {
		r.disks[s].Unmount()
		r.disks[s].Mount()
	}
}

// cutPower cuts that of all I/O servers, and starts them again.
func (r *rig) cutPower() {
	r.t.Helper()
	r.dropDisks(r.IO...)
	for _, s := range r.IO {
		s.Reboot()
	}
	r.startAll()
}

// wantOldNewOrEIO reads a file whose last writes were not synced, a block at a time.
// Past the old end there is nothing old to read.
func (r *rig) wantOldNewOrEIO(name string, old []byte) {
	r.t.Helper()
	const block = 4 * kib
	m, latest := r.reader(), r.files[name]
	part := func(b []byte, off int) []byte { return b[min(off, len(b)):min(off+block, len(b))] }
	for off := 0; off < len(latest); off += block {
		got := r.Try("dd", "if="+m.Path(name), "bs=4K", "count=1", fmt.Sprint("skip=", off/block), "status=none")
		was, is := part(old, off), part(latest, off)
		switch {
		case got.Status != 0 && bytes.Equal(was, is):
			r.t.Fatalf("the block at %d was synced and not written again, but gives: %s", off, got.Stderr)
		case got.Status != 0:
			expect.Text(r.t, got.Stderr, eio)
		case got.Stdout != string(was) && got.Stdout != string(is):
			r.t.Fatalf("the block at %d has %d bytes that are neither the old nor the new", off, len(got.Stdout))
		}
	}
}

func TestDiskDropsAndIsMountedAgainWithNoReboot(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		eachCopies(t, func(t *testing.T, copies int) {
			r := start(t, setup{copies: copies, ioDisks: filesystem})
			r.create("synced", 2)
			w := r.open("f")
			w.write(0, 64*kib)
			check(t, w.sync())
			old := r.files["f"]
			w.write(16*kib, 16*kib)
			w.write(64*kib, 32*kib)
			// However long this takes, the server is back before it is missed.
			r.Meta.Freeze()
			r.dropDisks(r.server(1))
			r.server(1).Launch()
			r.Meta.Thaw()
			r.startAll()

			// The other copy has every write. With one copy, only a sync in the background can have saved them.
			if err := w.sync(); err == nil || copies > 1 {
				r.want("f")
			} else {
				expect.Text(t, err.Error(), "input/output error")
				r.wantOldNewOrEIO("f", old)
			}
			r.want("synced00", "synced01")
			if copies > 1 {
				r.wantEachCopy()
				r.wantNoDamage()
			}
		})
	})
}

// The server lives to see its disk fail, so it must not record a clean stop.
func TestServerIsStoppedAfterItsDiskDrops(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		r := start(t, setup{copies: 2, ioDisks: filesystem})
		r.create("f", 2)
		w := r.open("f00")
		w.write(16*kib, fileSize)
		check(t, w.close())
		s := r.server(1)
		r.Meta.Stop()
		r.disks[s].Drop()
		s.Interrupt()
		r.disks[s].Unmount()
		r.disks[s].Mount()
		r.startAll()
		r.wantAll()
		r.wantEachCopy()
	})
}

func TestUntouchedHolesReadAfterAPowerCut(t *testing.T) {
	type file struct {
		make   string
		copies int
	}
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		each(t, map[string]file{
			"sparse":                 {"truncate -s 64M", 1},
			"fallocated":             {"fallocate -l 64M", 1},
			"sparse, two copies":     {"truncate -s 64M", 2},
			"fallocated, two copies": {"fallocate -l 64M", 2},
		}, func(t *testing.T, f file) {
			r := start(t, setup{copies: f.copies, servers: 2, ioDisks: filesystem})
			r.PFS("layout", "set", "--stripe-count", "2", r.mount.Dir)
			r.Run("sh", "-c", f.make+` "$0" && sync "$0"`, r.mount.Path("f"))
			r.Run(r.dd(r.mount.Path("f"), 60*mib, r.random(4*kib), "notrunc")...)
			r.cutPower()

			path := r.reader().Path("f")
			r.Run("cmp", "-n", "60M", path, "/dev/zero")
			r.Run("cmp", "-i", fmt.Sprint(60*mib+4*kib, ":0"), "-n", fmt.Sprint(4*mib-4*kib), path, "/dev/zero")
		})
	})
}

func TestSyncedPartOfALogReadsAfterAPowerCut(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		eachCopies(t, func(t *testing.T, copies int) {
			r := start(t, setup{copies: copies, ioDisks: filesystem})
			r.write("log", 0, 100_000)
			synced := r.files["log"]
			r.Run("sh", "-c", `echo one more line >>"$0"`, r.mount.Path("log"))
			r.files["log"] = patched(synced, len(synced), []byte("one more line\n"))
			r.cutPower()

			// Each tool gets a mount of its own, so that none reads what another has cached.
			r.wantOutput(synced, "head", "-c", "100000", r.reader().Path("log"))
			got := r.reader().cat("log")
			if len(got.Stdout) < len(synced) || !bytes.HasPrefix(r.files["log"], []byte(got.Stdout)) {
				t.Fatalf("cat gave %d bytes, which are not the synced ones: %s", len(got.Stdout), got.Stderr)
			}
			if got.Status != 0 {
				r.awaitDamaged(1)
			}
		})
	})
}
