// Package paths has what package os lacks for the paths of this machine.
package paths

import (
	"os"
	"path/filepath"
	"syscall"
)

// Resolve returns an absolute path without symbolic links. Unlike
// filepath.EvalSymlinks it takes one that is missing, or is a dead mount.
func Resolve(path string) (string, error) { return resolve(path, 0) }

func resolve(path string, links int) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil || path == "/" {
		return path, err
	}
	parent, err := resolve(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	switch {
	case err != nil:
		return path, nil
	case links == 40:
		return "", syscall.ELOOP
	case !filepath.IsAbs(target):
		target = filepath.Join(parent, target)
	}
	return resolve(target, links+1)
}

// Within reports whether a resolved path is dir, or is below it.
func Within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
