package disks

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

var fewInodes = filesystem("ext4", "-N", "128")

func fewInodesInMemory(s *cluster.Server) {
	s.GiveDisk(64 * mib)
	s.LimitInodes(128)
}

func TestNewFilesAvoidAServerThatRunsOutOfInodes(t *testing.T) {
	r, data := start(t, nil, fewInodesInMemory, memory(64*mib)), gen.Bytes(1, 20*kib)
	for i := range 160 {
		check(t, r.put(fmt.Sprint(i), data))
	}
	free := r.IO[0].TakeInodes()
	r.awaitStatus(1, "I/O server 1 is short of inodes")
	expect.Text(t, r.PFS("df"), "short of inodes")
	expect.Text(t, strings.Join(strings.Fields(r.PFS("df", "--inodes")), " "), "INODES", "128 128 0 [##########] 100%")
	expect.Text(t, r.PFS("df", "--json"), `"available_inodes": 0`)
	servers, err := r.api.Servers(t.Context())
	check(t, err)
	expect.Equal(t, "the inodes in the Go API", [2]int64{servers[0].Inodes, servers[0].AvailableInodes}, [2]int64{128, 0})
	for i := range 10 {
		check(t, r.put(fmt.Sprint("more", i), data))
	}
	free()
	r.awaitStatus(0, "")
}

func TestAnIOServerRestartsWithoutInodesAndFreesSome(t *testing.T) {
	r, data := start(t, nil, fewInodes), gen.Bytes(1, 20*kib)
	count := 0
	for ; ; count++ {
		if err := r.put(fmt.Sprint(count), data); err != nil {
			expect.Error(t, "a new file", err, syscall.ENOSPC)
			expect.Text(t, err.Error(), "I/O server 1", "out of inodes")
			break
		}
	}
	r.IO[0].TakeInodes()
	cluster.Await(t, "statfs to show it", func() bool { return r.statfs().Ffree == 0 })
	for _, end := range []func(){r.IO[0].Stop, r.IO[0].Kill} {
		end()
		r.IO[0].Start()
	}
	// A file that has its objects needs no more inodes.
	f := cluster.Open(t, r.mount.Path("0"), os.O_RDWR|syscall.O_DIRECT)
	check(t, writeAt(f, data, mib))
	r.wantBytes("0", mib, data)
	for i := 1; i < count; i++ {
		check(t, os.Remove(r.mount.Path(fmt.Sprint(i))))
	}
	r.awaitStatus(0, "")
	check(t, r.put("new", data))
	if r.statfs().Ffree == 0 {
		t.Error("statfs still gives no free inodes")
	}
}

func TestTheMetadataServerRestartsWithoutInodes(t *testing.T) {
	r, data := start(t, filesystem("ext4", "-N", "512"), memory(32*mib)), gen.Bytes(1, mib)
	for i := range 4 {
		check(t, r.put(fmt.Sprint(i), data))
	}
	frees := []func(){r.Meta.TakeInodes()}
	r.awaitStatus(1, "the metadata server's disk is short of inodes")
	// The other program takes what each start has left.
	for i, end := range []func(){r.Meta.Stop, r.Meta.Kill, r.Meta.Kill} {
		end()
		frees = append(frees, r.Meta.TakeInodes())
		r.Meta.Start()
		check(t, os.Remove(r.mount.Path(fmt.Sprint(i))))
	}
	err := r.api.Mkdir(t.Context(), "/new", 0o755)
	expect.Error(t, "a new folder", err, syscall.ENOSPC)
	expect.Text(t, err.Error(), "metadata server", "out of inodes")
	expect.Equal(t, "the free inodes in statfs", r.statfs().Ffree, 0)
	expect.Text(t, r.try("status").Stdout, "of inodes")
	cluster.Await(t, "the removed files to be deleted", func() bool { return about(objectBytes(r.IO[0]), mib) })
	r.wantBytes("3", 0, data)

	for _, free := range frees {
		free()
	}
	cluster.Await(t, "new names to be taken", func() bool { return os.Mkdir(r.mount.Path("new"), 0o755) == nil })
	r.awaitStatus(0, "")
}

func TestAMetadataServerWithNoSpareInodesSaysWhyItCannotStart(t *testing.T) {
	r := start(t, fewInodes, memory(32*mib))
	r.Meta.Stop()
	check(t, os.RemoveAll(r.Meta.Dir+"/spares"))
	free := r.Meta.TakeInodes()
	expect.Text(t, r.Try(r.Meta.Args...).Stderr, "out of inodes")
	free()
	r.Meta.Start()
}
