package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/testenv/loop"
	"github.com/pfs/pfs/server/internal/folder"
)

func TestLogsAndTablesAreMadeOnADiskWithoutInodes(t *testing.T) {
	root := loop.Mount(t, "ext4", 32<<20, "-N", "512")
	f, err := folder.Open(filepath.Join(root, "meta"), folder.Meta)
	expect.NoError(t, err)
	defer f.Close()
	s, err := OpenLocal(f, zap.NewNop())
	expect.NoError(t, err)
	for i := 0; err == nil; i++ {
		err = os.WriteFile(filepath.Join(root, fmt.Sprint(i)), nil, 0o600)
	}
	// This fills several of a small disk's logs.
	for i := range uint64(16) {
		expect.NoError(t, s.Apply([]Write{{fmt.Sprint("key", i%2), gen.Bytes(i, 64<<10)}}, func() {}))
	}
	expect.Equal(t, "whether the store is full", s.Full(), true)
	value, err := s.Get("key1")
	expect.NoError(t, err)
	expect.NoError(t, expect.SameBytes(value, gen.Bytes(15, 64<<10)))
	expect.NoError(t, s.Close())
}
