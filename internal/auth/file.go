package auth

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/settings/paths"
)

// A key file has a line for each secret, the newest first: a prefix, then in hex
// the secret, a user key's claims, and their CRC-32. The checksum tells a damaged
// key from another cluster's.
const (
	clusterPrefix = "pfs-cluster-key-"
	userPrefix    = "pfs-user-key-"
	maxFileSize   = 64 << 10
)

// Load reads a key file. It refuses one that other users may read or change.
func Load(path string) (Key, error) {
	c, err := loadContent(path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return Key{}, err
	}
	return keyOf(c, path), nil
}

// Secret returns the key as its file has it.
func (k Key) Secret() []byte { return []byte(k.content().text()) }

// FromSecret returns a key that was once loaded from a path. It follows that file only when it has
// something other than it has now.
func FromSecret(secret []byte, path string) (Key, error) {
	c, err := parse(string(secret))
	if err != nil {
		return Key{}, fmt.Errorf("the key from %s %w", path, err)
	}
	k := keyOf(c, path)
	if now, err := loadContent(path); err == nil {
		k.source.passedOver = now.text()
	}
	return k, nil
}

// LoadCluster is Load for a caller that needs the cluster key.
func LoadCluster(path string) (Key, error) {
	k, err := Load(path)
	if err == nil && k.User() != nil {
		return Key{}, fmt.Errorf("key file %s: %w", path, ErrUserKey)
	}
	return k, err
}

func loadContent(path string) (*content, error) {
	if path == "" {
		return nil, errors.New("no key file is named")
	}
	text, mode, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("key file %s: %w; copy the cluster's key there, or make one for a new cluster with pfs keygen", path, paths.Cause(err))
	}
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, paths.Cause(err))
	}
	c, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("key file %s %w; copy it again from the file that pfs made", path, err)
	}
	if mode&0o066 != 0 {
		return nil, fmt.Errorf("key file %s is open to other users (mode %04o); run: chmod 600 %s", path, mode.Perm(), shellWord(path))
	}
	return c, nil
}

// Replace writes the key over a key file, atomically, and keeps the file's owner.
func (k Key) Replace(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	var old unix.Stat_t
	if err := unix.Stat(path, &old); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	_, err = f.WriteString(k.text())
	if err = errors.Join(err, f.Chown(int(old.Uid), int(old.Gid))); err == nil {
		err = f.CloseAtomicallyReplace()
	}
	if err = errors.Join(err, f.Cleanup()); err != nil {
		return err
	}
	return paths.Sync(filepath.Dir(path))
}

// Save writes a new key file that only its owner can read. The file appears
// whole or not at all, and never replaces another.
func (k Key) Save(path string) error {
	err := createFile(path, k.text())
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("key file %s: %w; a key is never overwritten, so choose another name", path, paths.Cause(err))
	}
	if err != nil {
		return fmt.Errorf("key file %s: %w", path, paths.Cause(err))
	}
	return nil
}

func readFile(path string) (string, fs.FileMode, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", 0, err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize))
	return string(text), info.Mode(), err
}

func createFile(path, text string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := os.CreateTemp(dir.Name(), ".pfs-key-*")
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		// Unlike a rename, a link fails if the name is taken.
		err = os.Link(f.Name(), path)
	}
	return errors.Join(err, os.Remove(f.Name()), dir.Sync())
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes s so that it can be pasted into a shell.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
