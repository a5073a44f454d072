package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// programOptions are the flags of the section programs.
type programOptions struct {
	layouts, beside  []string
	python           string
	packages, source []string
}

// parseBeside takes NAME=FOLDER,FOLDER apart.
func parseBeside(text string) (name string, mounts pair, err error) {
	name, list, _ := strings.Cut(text, "=")
	dirs := strings.Split(list, ",")
	if name == "" || len(dirs) != 2 {
		return "", mounts, fmt.Errorf("--beside takes a name and two mounts of one filesystem, as in MooseFS=/mnt/a,/mnt/b, not %q", text)
	}
	for i, dir := range dirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return "", mounts, fmt.Errorf("--beside: %q must be a folder", dir)
		}
		if mounts[i], err = filepath.Abs(dir); err != nil {
			return "", mounts, err
		}
	}
	return name, mounts, nil
}

func (o *programOptions) validate() error {
	for _, text := range o.layouts {
		if err := new(layout.Layout).UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("--layout: %w", err)
		}
	}
	for _, text := range o.beside {
		if _, _, err := parseBeside(text); err != nil {
			return err
		}
	}
	if len(o.packages) == 0 || len(o.source) == 0 {
		return errors.New("--packages and --source must not be empty")
	}
	return nil
}

// A contestant is a filesystem on which programs are timed.
type contestant struct {
	name string
	// mount returns two views of it, which last as long as the trial.
	mount   func(*trial) pair
	seconds samples
}

func (o *programOptions) contestants() []*contestant {
	all := []*contestant{{name: "Local disk", mount: func(t *trial) pair {
		dir := newSandbox(t).Dir
		return pair{dir, dir}
	}}}
	for _, text := range append([]string{""}, o.layouts...) {
		all = append(all, &contestant{name: strings.TrimSpace("pfs " + text), mount: func(t *trial) pair {
			s := startSite(t, siteConfig{servers: 4})
			mounts := pair{s.Mount().Dir, s.Mount().Dir}
			if text != "" {
				t.call("set the layout of", mounts[0], func() error { return syscall.Setxattr(mounts[0], wire.XattrLayout, []byte(text), 0) })
			}
			return mounts
		}})
	}
	for _, text := range o.beside {
		name, mounts, _ := parseBeside(text) // it has been validated
		all = append(all, &contestant{name: name, mount: func(*trial) pair { return mounts }})
	}
	return all
}

func programsSection(t *trial) {
	dir := newSandbox(t).Dir
	in := inputs{repository: makeRepository(t, dir), wheels: makeWheels(t, dir)}
	all := t.programs.contestants()
	for range t.rounds {
		for _, c := range all {
			t.apart(func(t *trial) { c.runPrograms(t, in) })
		}
	}
	out := table{{"Work"}}
	for _, c := range all {
		out[0] = append(out[0], c.name)
	}
	for _, name := range all[0].seconds.names {
		row := []string{name}
		for _, c := range all {
			row = append(row, milliseconds(c.seconds.median(name)))
		}
		out.add(row...)
	}
	t.print("Everyday programs", out)
}

// inputs are on the local disk, and are the same for all contestants.
type inputs struct {
	repository string
	wheels     []string
}

func (c *contestant) runPrograms(t *trial, in inputs) {
	d := newFolder(t, c.mount(t))
	timed := func(name string, args ...string) {
		seconds := 1 / rate(func() float64 {
			t.run(args...)
			t.syncFolder(d[0])
			return 1
		})
		c.seconds.add(name, seconds)
		t.Logf("%s: %s: %s", c.name, name, milliseconds(seconds))
	}
	clone, prefix, module := d[0]+"/clone", d[0]+"/prefix", t.programs.packages[0]
	timed("git clone", git("clone", "--quiet", "--no-local", in.repository, clone)...)
	t.run(git("-C", clone, "diff", "--exit-code", "HEAD")...)

	pip := []string{t.programs.python, "-I", "-m", "pip", "--isolated", "install", "--no-index", "--no-deps", "--no-cache-dir", "--ignore-installed"}
	timed("pip install", slices.Concat(pip, []string{"--prefix", prefix}, in.wheels)...)

	// -S keeps Python from the machine's own packages, so the module can come only from the mount.
	site := d[1] + strings.TrimPrefix(findSite(t, prefix, module), d[0])
	settle()
	timed("import "+module+", cold", t.programs.python, "-I", "-S", "-c", "import sys; sys.path.insert(0, sys.argv[1]); __import__(sys.argv[2])", site, module)

	timed("rm -r", "rm", "-rf", clone, prefix)
}

// findSite returns the folder below prefix in which pip has put a package. That differs among distributions.
func findSite(t *trial, prefix, module string) string {
	for _, lib := range []string{"local/lib", "lib"} {
		found, err := fs.Glob(os.DirFS(prefix), lib+"/python*/*-packages/"+module)
		if t.check(err); len(found) > 0 {
			return filepath.Join(prefix, filepath.Dir(found[0]))
		}
	}
	t.Fatalf("pip has put no package %s below %s", module, prefix)
	return ""
}

// run returns a program's output, and fails the trial if the program does.
func (t *trial) run(args ...string) string {
	out, err := exec.CommandContext(t.ctx, args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %w: %.300s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// git returns a command line on which the user's settings have no effect.
func git(args ...string) []string {
	return append([]string{"env", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"}, args...)
}

func goSource(t *trial) string { return strings.TrimSpace(t.run("go", "env", "GOROOT")) + "/src" }

// makeRepository packs a part of Go's own source in a repository with one commit.
func makeRepository(t *trial, dir string) string {
	repository := dir + "/source.git"
	t.run(git("init", "--quiet", "--bare", repository)...)
	inSource := git("-C", goSource(t), "--git-dir", repository, "--work-tree", ".")
	t.run(slices.Concat(inSource, []string{"add", "--force", "--"}, t.programs.source)...)
	t.run(append(inSource, "commit", "--quiet", "--message", "Add the source")...)
	t.run(git("-C", repository, "repack", "-adq")...)
	return repository
}

// makeWheels packs Python's installed packages again, so that nothing has to be downloaded.
func makeWheels(t *trial, dir string) (wheels []string) {
	const locate = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])"
	python := t.programs.python
	for _, name := range t.programs.packages {
		installed, err := exec.CommandContext(t.ctx, python, "-I", "-c", locate, name).Output()
		if err != nil {
			t.Fatalf("%s has no package %s: install it, or see --python and --packages: %w", python, name, err)
		}
		root := filepath.Join(dir, name)
		info := filepath.Join(root, name+"-1.dist-info")
		t.check(os.CopyFS(filepath.Join(root, name), os.DirFS(strings.TrimSpace(string(installed)))))
		t.run("find", root, "-name", "__pycache__", "-prune", "-exec", "rm", "-r", "{}", "+")
		t.check(errors.Join(
			os.Mkdir(info, 0o755),
			os.WriteFile(info+"/METADATA", []byte("Metadata-Version: 2.1\nName: "+name+"\nVersion: 1\n"), 0o644),
			os.WriteFile(info+"/WHEEL", []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"), 0o644),
		))
		t.run(python, "-I", "-m", "wheel", "pack", "--dest-dir", dir, root)
		wheels = append(wheels, root+"-1-py3-none-any.whl")
	}
	return wheels
}
