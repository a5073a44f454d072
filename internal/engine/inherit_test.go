package engine

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func readLedger(t *testing.T, book *ledger.Ledger) *ledger.Contents {
	file := book.File()
	t.Cleanup(func() { file.Close() })
	return must(ledger.Read(file))
}

// Otherwise the next would keep the lease, and the server would not cut off what was never committed.
func TestAnHeirThatDiesBeforeItStartsPassesOnThatAFileWasDirty(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.Ledger = must(ledger.New())
	e := must(Dial(t.Context(), c))
	f := create(t, e, "f")
	must(f.Write(t.Context(), make([]byte, chunkSize), 0, 0))
	e.mon.Lock()
	f.n.data.NoteWrite(chunkSize) // in case it has been committed since
	records := readLedger(t, c.Ledger)
	e.abandon()
	e.mon.Unlock()

	records.Handles, c.Ledger = []*ledger.Handle{{Id: f.ID(), Ino: f.Ino(), Flags: uint32(os.O_RDWR)}}, must(ledger.New())
	heir := must(Inherit(t.Context(), c, records, 1))
	defer heir.Abandon()
	heir.Adopt(nil)
	left := readLedger(t, c.Ledger).Inodes[0]
	expect.Equal(t, "it has a write lease, and is dirty", left.Lease.Writes() && left.Dirty, true)
}
