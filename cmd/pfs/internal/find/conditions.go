package find

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// typeLetters are those of find.
var typeLetters = map[uint32]string{
	syscall.S_IFREG: "f", syscall.S_IFDIR: "d", syscall.S_IFLNK: "l", syscall.S_IFIFO: "p",
	syscall.S_IFSOCK: "s", syscall.S_IFCHR: "c", syscall.S_IFBLK: "b",
}

// typeNamed takes find's letter for a type, or the word that JSON has for it. It returns 0 for anything else.
func typeNamed(word string) uint32 {
	for bits, letter := range typeLetters {
		if word == letter || word == output.TypeWord(bits) {
			return bits
		}
	}
	return 0
}

// conditions are the flags that select. Each puts its value into the filter.
type conditions struct {
	made wire.Filter
	now  time.Time
}

func (c *conditions) add(flags *pflag.FlagSet) {
	f := &c.made
	c.now = time.Now()
	flags.Func("name", "its name matches this `pattern`, such as '*.log'; give several to match any", c.pattern(false))
	flags.Func("iname", "as --name, but the `pattern` ignores case", c.pattern(true))
	flags.Func("type", "it has one of these `types`, such as f,l: f file, d folder, l link, p pipe, s socket, c or b device", c.types)
	flags.Func("user", "this `user` owns it", once(&f.Uid, func(name string) (uint32, error) {
		uid, _, err := accounts.FindUID(name)
		return uid, err
	}))
	flags.Func("group", "this `group` owns it", once(&f.Gid, accounts.FindGID))
	bounds := func(b **wire.Bounds, above, below, usage string, parse func(string) (int64, error)) {
		*b = &wire.Bounds{}
		flags.Func(above, fmt.Sprintf(usage, strings.ReplaceAll(above, "-", " ")), once(&(*b).Above, parse))
		flags.Func(below, fmt.Sprintf(usage, strings.ReplaceAll(below, "-", " ")), once(&(*b).Below, parse))
	}
	bounds(&f.Size, "larger-than", "smaller-than", "it is a file %s this `size`, such as 10G", parseSize)
	bounds(&f.Atime, "accessed-after", "accessed-before", "it was last %s this `TIME`", c.parseTime)
	bounds(&f.Mtime, "modified-after", "modified-before", "its content was last %s this `TIME`", c.parseTime)
	bounds(&f.Ctime, "changed-after", "changed-before", "its inode was last %s this `TIME`", c.parseTime)
}

// once refuses a second value, which would silently take the place of the first.
func once[T uint32 | int64](field **T, parse func(string) (T, error)) func(string) error {
	return func(typed string) error {
		if *field != nil {
			return errors.New("the flag may be given only once")
		}
		value, err := parse(strings.TrimSpace(typed))
		*field = &value
		return err
	}
}

// filter returns nil if there is no condition.
func (c *conditions) filter() (*wire.Filter, error) {
	f := &c.made
	for _, b := range []**wire.Bounds{&f.Size, &f.Atime, &f.Mtime, &f.Ctime} {
		if (*b).Above == nil && (*b).Below == nil {
			*b = nil
		}
	}
	if proto.Size(f) == 0 {
		return nil, nil
	}
	return f, f.Check()
}

// escapeOrClass finds the parts of a pattern that matter for negation, which Go writes as [^ only.
var escapeOrClass = regexp.MustCompile(`\\.|\[(?:\\.|[^\]])*\]`)

func (c *conditions) pattern(ignoreCase bool) func(string) error {
	return func(typed string) error {
		switch {
		case typed == "", strings.Contains(typed, "/"):
			return errors.New("a pattern is for one name, so it can't be empty or have a slash")
		case strings.Contains(typed, "[:"):
			return errors.New("classes such as [:digit:] are not supported: write a range, such as [0-9]")
		}
		text := escapeOrClass.ReplaceAllStringFunc(typed, func(part string) string {
			if rest, negated := strings.CutPrefix(part, "[!"); negated {
				return "[^" + rest
			}
			return part
		})
		c.made.Names = append(c.made.Names, &wire.Pattern{Text: []byte(text), IgnoreCase: ignoreCase})
		return nil
	}
}

func (c *conditions) types(typed string) error {
	for word := range strings.SplitSeq(strings.ToLower(typed), ",") {
		bits := typeNamed(strings.TrimSpace(word))
		if bits == 0 {
			return errors.New("the types are f, d, l, p, s, c and b")
		}
		if !slices.Contains(c.made.Types, bits) {
			c.made.Types = append(c.made.Types, bits)
		}
	}
	return nil
}

func parseSize(typed string) (int64, error) {
	size, err := units.RAMInBytes(typed)
	if err != nil || size < 0 {
		return 0, errors.New("write a size such as 4096, 500M or 1.5TiB")
	}
	return size, nil
}

func (c *conditions) parseTime(typed string) (int64, error) { return cli.ParseTime(typed, c.now) }
