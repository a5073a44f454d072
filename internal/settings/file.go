package settings

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pfs/pfs/internal/settings/paths"
)

// SystemFile is the config file of a user who has none of their own.
const SystemFile = "/etc/pfs/pfs.toml"

const maxFileSize = 1 << 20

// A File is the config file.
type File struct {
	// Path is absolute, or empty if there is no file.
	Path string
	// Values are as they would be typed after a flag. Keys are in lower case and
	// start with their section, as in pfsd.io.failure-domain.
	Values map[string]string
	// Sections has empty ones too, each before those inside it.
	Sections []string
}

// Load reads the file that the environment names, or else the user's, or else the machine's.
func Load() (File, error) {
	path := Env(ConfigVar)
	if path == "" {
		if path = ownFile("pfs.toml"); path == "" {
			path = existing(SystemFile)
		}
	}
	if path == "" {
		return File{}, nil
	}
	f, err := read(path)
	if err != nil {
		return File{}, fmt.Errorf("config file %s: %w", path, paths.Cause(err))
	}
	return f, nil
}

// ownFile returns the path of a file in the user's config folder, if it is there.
func ownFile(name string) string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return existing(filepath.Join(dir, "pfs", name))
}

func existing(path string) string {
	if _, err := os.Lstat(path); err != nil {
		return ""
	}
	return path
}

func read(path string) (File, error) {
	in, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer in.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return File{}, err
	}
	if len(text) > maxFileSize {
		return File{}, errors.New("it is larger than 1 MiB; is it the right file?")
	}
	var table map[string]any
	if err := toml.Unmarshal(text, &table); err != nil {
		return File{}, explainSyntax(text, err)
	}
	f := File{Values: map[string]string{}}
	if f.Path, err = filepath.Abs(path); err != nil {
		return File{}, err
	}
	err = f.add("", table)
	return f, err
}

func (f *File) add(section string, table map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := section + strings.ReplaceAll(strings.ToLower(name), "_", "-")
		inner, isSection := table[name].(map[string]any)
		_, twice := f.Values[key]
		_, known := Sections[key]
		var err error
		switch {
		case isSection && section == "" && !known:
			err = fmt.Errorf("unknown section %q; a section is named after a command, as in [pfsd.io], [pfsmount] or [pfs.status]", name)
		case isSection:
			f.Sections = append(f.Sections, key)
			err = f.add(key+".", inner)
		case section == "" && key != "meta" && key != "key":
			err = fmt.Errorf("unknown key %q; only meta and key come before the first section, such as [pfsd.io] or [pfsmount]", name)
		case twice:
			err = fmt.Errorf("%s is set twice; remove one", key)
		default:
			f.Values[key], err = asTyped(key, table[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func asTyped(key string, value any) (text string, err error) {
	switch value := value.(type) {
	case string, bool, int64, float64:
		return strings.TrimSpace(fmt.Sprint(value)), nil
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			if items[i], err = asTyped(key, item); err != nil {
				return "", err
			}
		}
		return strings.Join(items, ","), nil
	}
	return "", fmt.Errorf("%s must be text in quotes, a number, true, false or a list of those", key)
}

// Locate returns the file that a path in the config file means, wherever the
// program was started: ~/ is the home folder, and a relative path starts beside the file.
func (f File) Locate(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.Path), path)
}
