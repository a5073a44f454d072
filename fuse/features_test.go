package fuse

import (
	"strings"
	"syscall"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server"
)

func TestWarningsFollowWhatTheKernelOffers(t *testing.T) {
	const old, maps = gofuse.CAP_MAX_PAGES, gofuse.CAP_MAX_PAGES | gofuse.CAP_INIT_EXT | gofuse.CAP_DIRECT_IO_ALLOW_MMAP
	for _, k := range []struct {
		release      string
		minor        uint32
		capabilities uint64
		choice       mountopt.SharedMmap
		caches       bool
		warnings     []string
	}{
		{"4.18.0", 27, 0, mountopt.MmapAuto, true, []string{"O_RDWR", "one write", "128 KiB", "--memory", "syncfs"}},
		{"5.15.0-91-generic", 34, old, mountopt.MmapAuto, true, []string{"O_RDWR", "one write", "--memory"}},
		{"5.15.0-91-generic", 34, old, mountopt.MmapOff, false, []string{"one write", "--memory"}},
		{"6.1.0-59-amd64", 38, old, mountopt.MmapAuto, true, []string{"O_RDWR", "--memory"}},
		{"6.8.0", 39, maps, mountopt.MmapAuto, false, []string{"shared_mmap=off", "--memory"}},
		{"6.8.0", 39, maps, mountopt.MmapCached, true, []string{"--memory"}},
		{"5.14.0-with-backports", 40, maps, mountopt.MmapAuto, false, []string{"--memory"}},
		{"6.18.0", 45, maps, mountopt.MmapAuto, false, nil},
	} {
		f := featuresOf(&gofuse.InitIn{Major: 7, Minor: k.minor, Flags: uint32(k.capabilities), Flags2: uint32(k.capabilities >> 32)})
		expect.Equal(t, k.release+" caches for mappings", f.cachesForMappings(k.choice), k.caches)
		warnings := f.lacks(k.choice, k.release)
		expect.Equal(t, k.release+"'s warnings", len(warnings), len(k.warnings))
		expect.Text(t, strings.Join(warnings, "\n"), k.warnings...)
	}
}

// A new kernel always marks such requests, so this test makes them itself.
func TestUnmarkedChangesOfAnOldKernelClearSetIDBits(t *testing.T) {
	ctx := t.Context()
	cluster, err := server.StartEmbedded(ctx, server.EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	expect.NoError(t, err)
	defer cluster.Close()
	key, err := auth.Load(cluster.KeyFile())
	expect.NoError(t, err)
	e, err := engine.Dial(ctx, engine.Config{Meta: cluster.Addr(), Key: key})
	expect.NoError(t, err)
	defer e.Close()
	fs := &filesystem{engine: e, top: wire.RootIno, kernel: newKernelCache(device.Notifier{}, false, nil, wire.RootIno), log: zap.NewNop()}
	for name, c := range map[string]struct{ uid, flags, mode uint32 }{
		"a user's write": {4321, 0, 0o777}, "a user's O_TRUNC": {4321, syscall.O_TRUNC, 0o777},
		"root's write": {0, 0, 0o6777}, "root's O_TRUNC": {0, syscall.O_TRUNC, 0o6777},
	} {
		attr, err := e.Create(ctx, engine.Name{Dir: wire.RootIno, Name: name}, engine.Spec{Mode: syscall.S_IFREG | 0o6777})
		expect.NoError(t, err)
		header := gofuse.InHeader{NodeId: attr.Ino}
		header.Uid = c.uid
		var opened gofuse.OpenOut
		status := fs.Open(nil, &gofuse.OpenIn{InHeader: header, Flags: syscall.O_WRONLY | c.flags}, &opened)
		if status.Ok() && c.flags == 0 {
			_, status = fs.Write(nil, &gofuse.WriteIn{InHeader: header, Fh: opened.Fh}, []byte("x"))
		}
		expect.Equal(t, name, status, gofuse.OK)
		attr, err = e.GetAttr(ctx, attr.Ino)
		expect.NoError(t, err)
		expect.Equal(t, "the mode after "+name, attr.Mode&0o7777, c.mode)
	}
}
