package fuse

import (
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/internal/engine"
)

func TestOnlyAttributesThatTheKernelHasAreCached(t *testing.T) {
	k, attr := newKernelCache(device.Notifier{}, false, nil, 1), engine.Attr{Ino: 2, Mode: syscall.S_IFDIR, Ctime: 1, Cache: time.Hour}
	ask := func() request { return request{thread: 7, arrived: time.Now()} }
	if _, life := k.entry(ask(), engine.Name{Dir: 1, Name: "d"}, attr); life != attrLife {
		t.Errorf("the first attributes are cached for %v", life)
	}
	attr.Ctime++
	if news, again := k.attrs(ask(), attr), k.attrs(ask(), attr); news != 0 || again != attrLife {
		t.Errorf("a change is cached for %v, and its repeat for %v", news, again)
	}
}
