package auth

import (
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A key file is one line: the prefix, then the secret and its CRC-32 in hex.
// The checksum tells a damaged key from another cluster's.
const (
	prefix      = "pfs-cluster-key-"
	maxFileSize = 4096
)

// Load reads a key file. It refuses one that other users may read or change.
func Load(path string) (Key, error) {
	if path == "" {
		return Key{}, errors.New("no key file is named")
	}
	text, mode, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Key{}, fmt.Errorf("key file %s: %w; copy the cluster's key there, or make one for a new cluster with pfs keygen", path, cause(err))
	}
	if err != nil {
		return Key{}, fmt.Errorf("key file %s: %w", path, cause(err))
	}
	k, err := parse(text)
	if err != nil {
		return Key{}, fmt.Errorf("key file %s %w; copy it again from the file that pfs keygen made", path, err)
	}
	if mode&0o066 != 0 {
		return Key{}, fmt.Errorf("key file %s is open to other users (mode %04o); run: chmod 600 %s", path, mode.Perm(), shellWord(path))
	}
	return k, nil
}

// Save writes a new key file that only its owner can read. The file appears
// whole or not at all, and never replaces another.
func (k Key) Save(path string) error {
	err := createFile(path, k.line()+"\n")
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("key file %s: %w; a key is never overwritten, so choose another name", path, cause(err))
	}
	if err != nil {
		return fmt.Errorf("key file %s: %w", path, cause(err))
	}
	return nil
}

func (k Key) line() string {
	return fmt.Sprintf("%s%x%08x", prefix, k.secret, crc32.ChecksumIEEE(k.secret[:]))
}

// parse ignores what editors and mail do to text: case, spaces, line breaks and
// a byte order mark.
func parse(text string) (Key, error) {
	text = strings.ToLower(strings.Join(strings.Fields(strings.TrimPrefix(text, "\ufeff")), ""))
	if text == "" {
		return Key{}, errors.New("is empty")
	}
	digits, ok := strings.CutPrefix(text, prefix)
	if !ok {
		return Key{}, fmt.Errorf("holds no pfs key, which is plain text that starts with %q", prefix)
	}
	var k Key
	secret, err := hex.DecodeString(digits)
	copy(k.secret[:], secret)
	if err != nil || k.line() != text {
		return Key{}, errors.New("is damaged")
	}
	return k, nil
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

// cause strips the operation and the path from an error of package os.
func cause(err error) error {
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes s so that it can be pasted into a shell.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
