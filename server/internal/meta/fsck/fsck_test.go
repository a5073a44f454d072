package fsck

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

// checkNamespace runs the steps that need no cluster, and returns what they report.
func checkNamespace(t *testing.T, ns *filestest.Namespace, repair bool) (found []string) {
	var out bytes.Buffer
	c := &checker{Service: &Service{Files: ns.Files}, db: ns.Keyspace(), options: &wire.FsckRequest{Repair: repair}, ctx: t.Context(), out: &out}
	for _, step := range []func() error{c.checkRecords, c.checkEntries, c.checkCounts, c.checkReach} {
		var err error
		c.snapshot, err = takeSnapshot(c.ctx, c.db)
		expect.NoError(t, errors.Join(err, step()))
	}
	for event := new(wire.FsckEvent); protodelim.UnmarshalFrom(&out, event) == nil; {
		p := event.GetProblem()
		found = append(found, fmt.Sprint(strings.TrimPrefix(p.Kind.String(), "PROBLEM_KIND_"), " ", p.Ino, p.Repaired))
	}
	return found
}

func TestAFileThatHasLostItsNameIsRescued(t *testing.T) {
	ns := filestest.New(t)
	dir := ns.Make(wire.RootIno, "dir", syscall.S_IFDIR)
	file := ns.Make(dir.Ino, "file", syscall.S_IFREG)
	expect.Equal(t, "the problems of a sound namespace", len(checkNamespace(t, ns, true)), 0)
	txntest.Do(t, ns.Keyspace(), func(tx *txn.Tx) error {
		ns.Keyspace().Delete(tx, tables.NameKey(dir.Ino, []byte("file")))
		return nil
	})
	expect.Equal(t, "the problems", fmt.Sprint(checkNamespace(t, ns, false)), "[ENTRY 2 false COUNT 2 false UNREACHABLE 3 false]")
	expect.Equal(t, "the repairs", fmt.Sprint(checkNamespace(t, ns, true)), "[ENTRY 2 true COUNT 2 true UNREACHABLE 3 true]")
	expect.Equal(t, "the problems that are left", len(checkNamespace(t, ns, true)), 0)
	paths, err := ns.FindPaths(t.Context(), []uint64{file.Ino})
	expect.NoError(t, err)
	expect.Equal(t, "the file's path", string(paths.Of(file.Ino)), "/lost+found/inode-3")
}
