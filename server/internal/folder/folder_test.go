package folder

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Folder {
	t.Helper()
	f, err := Open(path, IO)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// tree maps each path under root to its content.
func tree(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		files[path] = string(text)
		return err
	}))
	return files
}

func TestLabelLasts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	f := open(t, path)
	want := f.Label()
	if want.ID == "" || want.Cluster != "" || want.ID == open(t, t.TempDir()).Label().ID {
		t.Fatalf("a new folder has the label %+v", want)
	}
	want.Cluster, want.Server, want.Epoch = "c", 3, 7
	check(t, f.SetLabel(Label{Cluster: "c", Server: 3, Epoch: 7}))
	check(t, f.Discard())
	if got := open(t, path).Label(); got != want {
		t.Errorf("label %+v, want %+v", got, want)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	file := func(name, text string) func(string) {
		return func(dir string) {
			check(t, os.Mkdir(dir, 0o700))
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
	}
	for want, prepare := range map[string]func(dir string){
		"in use":                       func(dir string) { open(t, dir) },
		"it is a file":                 func(dir string) { check(t, os.WriteFile(dir, nil, 0o600)) },
		`holds "thesis.tex"`:           file("thesis.tex", "x"),
		"belongs to a metadata server": file(labelName, `{"format": 1, "kind": "meta", "id": "x"}`),
		"has format 3":                 file(labelName, `{"id": [1], "format": 3}`),
		"damaged":                      file(labelName, `{"format": 1, "ki`),
	} {
		root := t.TempDir()
		dir := filepath.Join(root, "data")
		prepare(dir)
		before := tree(t, root)
		if _, err := Open(dir, IO); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after := tree(t, root); !maps.Equal(before, after) {
			t.Errorf("%s: %v became %v", want, before, after)
		}
	}
}

func TestDiscardUndoesOpen(t *testing.T) {
	root := t.TempDir()
	check(t, os.Mkdir(filepath.Join(root, "lost+found"), 0o700))
	before := tree(t, root)
	for _, path := range []string{root, filepath.Join(root, "a", "b")} {
		check(t, open(t, path).Discard())
		if after := tree(t, root); !maps.Equal(before, after) {
			t.Errorf("%v became %v", before, after)
		}
	}
}

func TestDiscardKeepsTheLabelOfData(t *testing.T) {
	f := open(t, t.TempDir())
	check(t, os.WriteFile(filepath.Join(f.Path(), "data"), nil, 0o600))
	check(t, f.Discard())
	if got := open(t, f.Path()).Label(); got != f.Label() {
		t.Errorf("label %+v, want %+v", got, f.Label())
	}
}

func TestFolderThatTookThePathIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	early := open(t, path)
	check(t, os.Rename(path, path+".hidden"))
	open(t, path)
	before := tree(t, path)
	if err := early.SetLabel(Label{Cluster: "c"}); err == nil {
		t.Error("SetLabel succeeded")
	}
	check(t, early.Discard())
	if after := tree(t, path); !maps.Equal(before, after) {
		t.Errorf("%v became %v", before, after)
	}
}

func TestFolderIsKeptToWhenItsPathMeansAnother(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	f := open(t, path)
	check(t, f.SetLabel(Label{Cluster: "c"}))
	check(t, os.Rename(path, path+".hidden"))
	_, err := f.Space()
	check(t, err)
	check(t, os.Mkdir(path, 0o700))

	d := f.Disk()
	check(t, f.SetLabel(Label{Cluster: "c", Epoch: 2}))
	check(t, errors.Join(d.Mkdir("a"), d.Replace("a/old", []byte("x")), d.Rename("a/old", "a/new"), d.SyncDir("a")))
	if names, err := d.List("a"); err != nil || !slices.Equal(names, []string{"new"}) {
		t.Errorf("listed %v, %v", names, err)
	}
	if other := tree(t, path); len(other) != 1 {
		t.Errorf("the other folder holds %v", other)
	}
	check(t, f.Close())
	if got := open(t, path+".hidden").Label().Epoch; got != 2 {
		t.Errorf("the label has epoch %d", got)
	}
}

func TestFoldersOnOneFilesystemShareADisk(t *testing.T) {
	a, err := open(t, t.TempDir()).Space()
	check(t, err)
	b, err := open(t, t.TempDir()).Space()
	check(t, err)
	if a.Id != b.Id || a.Total == 0 || a.Free > a.Total || a.Available > a.Free {
		t.Errorf("disks %v and %v", a, b)
	}
}
