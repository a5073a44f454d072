package repair

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const enospc = "No space left on device"

// says reports whether a problem or a warning has all the parts.
func (s status) says(parts ...string) bool {
	return slices.ContainsFunc(slices.Concat(s.Problems, s.Warnings), func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func TestFullMetadataDiskIsNamed(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		r := start(t, setup{copies: 1, metaDisk: filesystem})
		r.create("f", 2)
		free := r.Meta.FillDisk()
		r.awaitStatus("new names to be refused", func(status) bool {
			r.seed++
			return strings.Contains(r.Try("mkdir", r.mount.Path(fmt.Sprint("d", r.seed))).Stderr, enospc)
		})
		if s := r.status(); !s.says("metadata", "full") {
			t.Fatalf("new names are refused, but status says:\n%s", s.text)
		}
		expect.Text(t, r.try("cp", r.stage([]byte("small")), "pfs:/small").Stderr, "metadata", "full")
		r.wantAll()

		free()
		r.awaitStatus("the disk to have room", func(s status) bool { return s.exit == 0 && !s.says("metadata", "full") })
		r.create("later", 1)
		r.wantAll()
	})
}

func TestFullDiskOfACopyIsNamed(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		each(t, map[string]int{"primary": 1, "follower": 2}, func(t *testing.T, id int) {
			full, other := fmt.Sprint("I/O server ", id), fmt.Sprint("I/O server ", 3-id)
			r := start(t, setup{copies: 2, ioDisks: filesystem})
			r.create("f", 2)
			free := r.server(id).FillDisk()
			result := r.try("cp", r.stage(r.random(8*mib)), "pfs:/large")
			if result.Status == 0 || !strings.Contains(result.Stderr, full) || strings.Contains(result.Stderr, other) {
				t.Fatalf("with the disk of %s full, pfs cp gives %+v", full, result)
			}
			if s := r.awaitStatus("status to name the disk", func(s status) bool { return s.says(full, "full") }); s.says(other, "full") {
				t.Fatalf("status blames the wrong server too:\n%s", s.text)
			}
			r.wantAll()
			free()
			r.awaitSound()
			r.create("later", 1)
			r.wantAll()
		})
	})
}

// unpack makes a source tree, of which four files in five are small enough to be inline.
func (r *rig) unpack() {
	r.t.Helper()
	check(r.t, os.MkdirAll(r.Path("tree", "src"), 0o755))
	for i := range 20 {
		name, size := fmt.Sprint("src/", i, ".c"), 3*kib
		if i%5 == 0 {
			size = fileSize
		}
		r.files[name] = r.random(size)
		cluster.Put(r.t, r.Path("tree", name), r.files[name])
	}
	r.Run("sh", "-c", `tar -C "$0" -c src | tar -C "$1" -x && sync "$1"/src/*`, r.Path("tree"), r.mount.Dir)
}

func (s status) metadataIsSafe() bool { return s.Metadata.AtRisk != nil && *s.Metadata.AtRisk == 0 }

func TestStatusSaysHowSafeInlineFilesAre(t *testing.T) {
	r := start(t, setup{copies: 2, metaDisk: "ext4"})
	r.unpack()
	expect.Text(t, r.Status(), "Metadata", "Inline", "1 copy", "losing the metadata's disk now would cost")
	s := r.awaitStatus("16 inline files, and a log on two servers", func(s status) bool {
		return s.Metadata.InlineFiles == 16 && len(s.Metadata.LogServers) == 2 && s.metadataIsSafe()
	})
	expect.Equal(t, "the copies of the metadata", s.Metadata.Copies, 1)
	expect.Equal(t, "the exit status", s.exit, 0)
	// The access times that unpack has moved may still be on their way.
	cluster.Await(t, "the text to say so", func() bool { return strings.Contains(r.Status(), "would cost nothing") })
	expect.Text(t, r.Status(), "16 files")

	for _, s := range r.IO {
		s.Stop()
	}
	r.write("small", 0, 100)
	r.awaitStatus("a change to be at risk", func(s status) bool { return s.Metadata.AtRisk != nil && *s.Metadata.AtRisk > 0 })
	expect.Text(t, r.Status(), "17 files", "would cost the changes of the last")
}

func TestLostMetadataDiskCostsWhatStatusSaid(t *testing.T) {
	r := start(t, setup{copies: 2, ioDisks: "ext4"})
	r.unpack()
	r.awaitStatus("nothing to be at risk", func(s status) bool { return len(s.Metadata.LogServers) == 2 && s.metadataIsSafe() })
	r.Meta.Kill()
	backups, err := filepath.Glob(filepath.Join(r.server(2).Dir, "backups", "*.backup"))
	if check(t, err); len(backups) == 0 {
		t.Fatal("the server has no backup")
	}
	r.restore(slices.Max(backups))
	r.awaitSound()
	r.wantAll()
}
