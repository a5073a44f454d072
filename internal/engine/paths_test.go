package engine

import (
	"fmt"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestUnsavedFilesAreLoggedByPath(t *testing.T) {
	t.Parallel()
	config := startCluster(t)
	core, logs := observer.New(zap.ErrorLevel)
	config.Log = zap.New(core)
	e, ctx := dial(t, config), t.Context()
	dir := must(e.Create(ctx, Name{Dir: wire.RootIno, Name: "run"}, Spec{Mode: syscall.S_IFDIR | 0o755}))
	open := func(name string) *File {
		attr := must(e.Create(ctx, Name{Dir: dir.Ino, Name: name}, Spec{Mode: syscall.S_IFREG | 0o644}))
		return must(e.Open(ctx, attr.Ino, syscall.O_RDWR))
	}
	named, uncached, unnamed := open("named"), open("uncached"), open("")
	open("saved")

	// With the mutex held throughout, nothing can be saved in between.
	e.mon.Lock()
	for _, f := range []*File{named, uncached, unnamed} {
		f.n.data.NoteWrite(0)
	}
	uncached.n.names.DropNames()
	e.meta.Lose(e.meta.Current())
	e.mon.Unlock()
	entries := logs.FilterMessageSnippet("not saved").All()
	if len(entries) != 1 {
		t.Fatalf("the log is %v", logs.All())
	}
	expect.Equal(t, "the message", fmt.Sprint(entries[0].ContextMap()), fmt.Sprintf("map[files:3 paths:[/run/named /run/uncached <inode %d>]]", unnamed.Ino()))
}

func TestCloseNamesAFileThatLostWrites(t *testing.T) {
	t.Parallel()
	e := must(Dial(t.Context(), startCluster(t)))
	f := create(t, e, "out")
	e.mon.Lock()
	f.n.files.Fail(syscall.ENOSPC)
	e.mon.Unlock()
	expect.Text(t, fmt.Sprint(e.Close()), "/out (inode", "no space left")
}
