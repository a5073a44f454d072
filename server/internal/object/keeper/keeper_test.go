package keeper

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

// A rig plays the metadata server. Its store has one key, whose value is the number of the last batch.
type rig struct {
	*testing.T
	*Keeper
	disk *disktest.Disk
	// room is what backups may take, if it is not 0, of a disk of that total.
	room, total int64
	epoch       uint64
	now         time.Time
	head        uint64
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{T: t, disk: disktest.New(seed), total: 1 << 30, epoch: 5, head: 1, now: time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.disk.Restart()
	r.Keeper = New(Config{
		Disk: r.disk, Cluster: "c", Log: zap.NewNop(), Epoch: func() uint64 { return 5 },
		Space: func() (*wire.Disk, error) { return &wire.Disk{Total: uint64(r.total), Available: 1 << 30}, nil },
		Take: func(bytes int64) error {
			for _, name := range r.names() {
				size, _ := r.sizeOf(backup.Folder + "/" + name)
				bytes += size
			}
			if r.room != 0 && bytes > r.room {
				return syscall.ENOSPC
			}
			return nil
		},
	})
}

func (r *rig) names() []string {
	names, _ := r.disk.List(backup.Folder)
	slices.Sort(names)
	return names
}

func position(number uint64) backup.Position {
	return backup.Position{Number: number, Time: int64(number)}
}

func (r *rig) open() (*wire.OpenLogReply, error) {
	return r.openLog(r.Context(), &wire.OpenLogRequest{Epoch: r.epoch, Stream: 1})
}

func (r *rig) commit(sync bool) error {
	from, to := position(r.head), position(r.head+1)
	r.head++
	record := backup.Span{From: from, To: to}.Record(maps.All(map[string][]byte{"k": {byte(r.head)}, "padding": make([]byte, 700)}))
	return r.appendLog(r.Context(), &wire.AppendLogRequest{Stream: 1, From: from.Message(), To: to.Message(), Sync: sync}, record)
}

// send sends a backup in two pieces, and does something in between. With log 0 it is as from the first release.
func (r *rig) send(log uint64, between func() error) error {
	if log != 0 {
		if _, err := r.beginLog(r.Context(), &wire.BeginLogRequest{Stream: 1, Log: log, Start: position(r.head).Message()}); err != nil {
			return err
		}
	}
	super, err := proto.Marshal(&wire.BackupHead{Cluster: "c", Epoch: r.epoch, Sequence: r.head})
	expect.NoError(r, err)
	var file bytes.Buffer
	expect.NoError(r, backup.Write(&file, 1, func(visit func(string, []byte) bool) error {
		_ = visit(tables.Super.Key(), super) && visit("k", []byte{byte(r.head)}) && visit("padding", make([]byte, 2000)) &&
			log != 0 && visit(backup.Link{Log: log, At: position(r.head)}.Record())
		return nil
	}))
	if _, err := r.keep(r.Context(), &wire.BackupPiece{Time: r.now.UnixNano(), Log: log, Data: file.Next(1000)}); err != nil {
		return err
	}
	if err := between(); err != nil {
		return err
	}
	_, err = r.keep(r.Context(), &wire.BackupPiece{Time: r.now.UnixNano(), Log: log, Offset: 1000, Data: file.Bytes(), Last: true})
	return err
}

func nothing() error { return nil }

func (r *rig) begin() {
	_, err := r.open()
	expect.NoError(r, errors.Join(err, r.send(1, nothing)))
}

func (r *rig) read(name string) *io.SectionReader {
	content, err := disk.ReadFile(r.disk, name)
	expect.NoError(r, err)
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

// restored returns the batch that a restore would get to, or 0. Every backup must be whole.
func (r *rig) restored() (number uint64) {
	held, err := r.list()
	expect.NoError(r, err)
	expect.Equal(r, "unreadable backups", len(held.unreadable), 0)
	for _, e := range slices.Backward(held.backups) {
		im, err := backup.Load(r.read(backupPath(e.Time)))
		expect.NoError(r, err)
		if im.HasLog() {
			expect.NoError(r, im.Replay(r.read(logPath(e.Time))))
		}
		value, err := im.Get("k")
		expect.NoError(r, err)
		number = uint64(value[0])
	}
	return number
}

func TestPowerCutsLoseNothingThatWasSynced(t *testing.T) {
	random := gen.Rand(t)
	for range 60 {
		r, safe := newRig(t, random.Uint64()), uint64(0)
		for range 4 {
			r.disk.DieIn(random.IntN(60))
			reply, err := r.open()
			whole := err == nil && reply.End != nil
			if whole {
				r.head = reply.End.Number
			}
			commit := func() error {
				sync := random.IntN(2) == 0
				err := r.commit(sync)
				if err == nil && sync && whole {
					safe = r.head
				}
				return err
			}
			for err == nil {
				if whole && random.IntN(4) > 0 {
					err = commit()
				} else if err = r.send(random.Uint64()|1, commit); err == nil {
					whole, safe = true, r.head
				}
			}
			r.disk.PowerCut(random.Float64())
			r.restart()
			if got := r.restored(); got < safe || got > r.head {
				t.Fatalf("a restore gets to batch %d, though %d of %d were synced", got, safe, r.head)
			}
			expect.Equal(t, "open files", r.disk.OpenFiles(), 0)
		}
	}
}

func TestOlderServersChangeNothing(t *testing.T) {
	r := newRig(t, 1)
	r.head = 10
	r.begin()
	expect.NoError(t, r.commit(true))
	before := r.names()

	r.epoch = 4
	_, err := r.open()
	expect.Error(t, "a deposed server's stream", err, syscall.ESTALE)
	expect.Error(t, "its backup, with no epoch in the request", r.send(0, nothing), syscall.ESTALE)
	r.epoch, r.head, r.now = 5, 8, r.now.Add(time.Hour)
	_, err = r.open()
	expect.NoError(t, err)
	expect.Error(t, "a record of a store that went back", r.commit(true), syscall.EINVAL)
	expect.Error(t, "its backup", r.send(2, nothing), syscall.ESTALE)

	_, err = r.openLog(t.Context(), &wire.OpenLogRequest{Epoch: 5, Stream: 2})
	r.head = 11
	expect.Error(t, "a late record of an earlier stream", errors.Join(err, r.commit(true)), syscall.EINVAL)
	if !slices.Equal(r.names(), before) || r.restored() != 11 {
		t.Errorf("the folder has %q, up to batch %d", r.names(), r.restored())
	}
}

func TestBackupWithoutALogEndsTheOlderLog(t *testing.T) {
	r := newRig(t, 1)
	r.begin()
	r.now = r.now.Add(-time.Hour) // it is the newest all the same
	expect.NoError(t, r.send(0, nothing))
	expect.Error(t, "a record that no restore would see", r.commit(true), syscall.EINVAL)
	if reply, err := r.open(); err != nil || reply.End != nil {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestLogWhoseSyncFailedIsNotContinued(t *testing.T) {
	r := newRig(t, 1)
	r.begin()
	r.disk.FailSyncs(syscall.EIO)
	expect.Error(t, "the record", r.commit(true), syscall.EIO)
	r.disk.FailSyncs(nil)
	if reply, err := r.open(); err != nil || reply.End != nil {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestOldBackupsMakeWayOnAShortDisk(t *testing.T) {
	r := newRig(t, 1)
	r.begin()
	next := func() error {
		r.now, r.head = r.now.Add(time.Hour), r.head+1
		return r.send(r.head, nothing)
	}
	for range 5 {
		expect.NoError(t, next())
	}
	r.room = 1
	expect.NoError(t, next())
	expect.Equal(t, "files that are too small to matter", len(r.names()), 2*7)

	r.total, r.room = 200_000, 7000
	expect.NoError(t, next())
	expect.Equal(t, "files", len(r.names()), 2*3)
	r.room = 3000
	expect.Error(t, "a backup that fits only in place of the last", next(), syscall.ENOSPC)
	expect.Equal(t, "files", len(r.names()), 2)
	expect.Equal(t, "the batch of the backup that is left", r.restored(), r.head-1)
}

func TestPruningLeavesWhatItDoesNotKnow(t *testing.T) {
	r := newRig(t, 1)
	r.begin()
	unreadable, orphan := backup.Name(r.now.Add(time.Hour)), backup.LogName(r.now.Add(-time.Hour))
	for _, name := range []string{unreadable, orphan, "metadata-of-my-own"} {
		expect.NoError(t, r.disk.Replace(backup.Folder+"/"+name, []byte("?")))
	}
	for range 5 {
		r.now, r.head = r.now.Add(time.Minute), r.head+1
		expect.NoError(t, r.send(r.head, nothing))
	}
	want := `log-20300107-000300 log-20300107-000400 log-20300107-000500 metadata-20300107-000300.backup
		metadata-20300107-000400.backup metadata-20300107-000500.backup metadata-20300107-010000.backup metadata-of-my-own`
	if !slices.Equal(r.names(), strings.Fields(want)) {
		t.Errorf("the folder has %q", r.names())
	}
}
