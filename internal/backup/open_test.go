package backup

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

func encoded(m proto.Message) []byte {
	value, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return value
}

// sampleRecords has /dir/file, and a name that is damaged in each way.
func sampleRecords() records {
	r := records{tables.Super.Key(): encoded(&wire.BackupHead{Cluster: "c"})}
	for ino, mode := range map[uint64]uint32{1: syscall.S_IFDIR, 2: syscall.S_IFDIR, 3: syscall.S_IFREG} {
		r[tables.Inodes.Key(ino)] = encoded(&wire.Inode{Ino: ino, Mode: mode})
	}
	r[tables.Names.Key(1)+"dir"] = encoded(&wire.Entry{Ino: 2})
	for name, ino := range map[string]uint64{"file": 3, "loop": 1, "missing": 4, "..": 3, "a/b": 3} {
		r[tables.Names.Key(2)+name] = encoded(&wire.Entry{Ino: ino})
	}
	return r
}

func pathsOf(im *Image, top string) (found []string, err error) {
	tree := NewTree(im)
	var visit func(Node) error
	visit = func(n Node) error {
		if n.Damage != nil {
			found = append(found, "damaged "+n.Path)
		} else if found = append(found, n.Path); n.Inode.IsDir() {
			return tree.List(n, visit)
		}
		return nil
	}
	n, err := tree.Find(top)
	if err == nil {
		err = visit(n)
	}
	return found, err
}

func TestTreeStepsOverDamage(t *testing.T) {
	im, err := Load(sectionOf(sampleRecords().backup(1)))
	expect.NoError(t, err)
	want := []string{"/", "/dir", "damaged /dir/..", "damaged /dir/a/b", "/dir/file", "damaged /dir/loop", "damaged /dir/missing"}
	if got, err := pathsOf(im, "/"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := pathsOf(im, "../dir//file/"); err != nil || !slices.Equal(got, []string{"/dir/file"}) {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = pathsOf(im, "/dir/file/below")
	expect.Error(t, "a path through a file", err, syscall.ENOTDIR)
	_, err = pathsOf(im, "/other")
	expect.Error(t, "a missing name", err, syscall.ENOENT)
}

func TestFolderMeansItsNewestBackupWhateverTheClockSaid(t *testing.T) {
	dir, noon := t.TempDir(), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	_, err := Open(t.Context(), dir, true)
	wantText(t, err, "has no backup")
	expect.NoError(t, os.Mkdir(filepath.Join(dir, Folder), 0o700))
	write := func(name string, content []byte) {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, Folder, name), content, 0o600))
	}
	keep := func(made time.Time, head *wire.BackupHead) {
		write(Name(made), records{tables.Super.Key(): encoded(head), "k": {0}}.linked(Link{logID, at(0)}).backup(1))
	}
	log, _ := threeRecords(func(int) int { return 0 })
	keep(noon, &wire.BackupHead{Cluster: "c", Epoch: 2, Sequence: 9})
	keep(noon.Add(time.Hour), &wire.BackupHead{Cluster: "c", Epoch: 2, Sequence: 8})
	keep(noon.Add(2*time.Hour), &wire.BackupHead{Cluster: "c", Epoch: 1, Sequence: 10})
	write(LogName(noon), log)
	newest := filepath.Join(dir, Folder, Name(noon))
	for _, path := range []string{dir, filepath.Dir(newest), newest} {
		for withLog, want := range map[bool]byte{true: 3, false: 0} {
			f, err := Open(t.Context(), path, withLog)
			expect.NoError(t, err)
			if value, _ := f.Get("k"); f.Path != newest || value[0] != want {
				t.Errorf("%s gave %s at record %d", path, f.Path, value[0])
			}
			f.Close()
		}
	}

	// A log can raise the format past that of its backup's header.
	raised := records{tables.Super.Key(): encoded(&wire.BackupHead{Cluster: "c", Format: wire.NewestFormat + 1})}
	write(LogName(noon), append(log, raised.record(3, 4, 0)...))
	_, err = Open(t.Context(), dir, true)
	wantText(t, err, "knows only formats")
	write(Name(noon.Add(time.Minute)), []byte("pfs-backup\x01\x00"))
	_, err = Open(t.Context(), dir, true)
	wantText(t, err, "metadata-20300101-120100.backup: the backup is cut short")
	keep(noon.Add(time.Minute), &wire.BackupHead{Cluster: "other"})
	_, err = Open(t.Context(), dir, true)
	wantText(t, err, "several clusters")
}
