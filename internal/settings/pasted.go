package settings

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/unicode/norm"
)

// Label returns a name in the one spelling by which it is compared. Names that look the same can
// differ in their spaces and accents, depending on where they were typed or copied from.
func Label(typed string) string {
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Zs, r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(typed)))
}

// explainSyntax says how to repair a config file that is not TOML. It names the faults that come
// with pasted text, since those are hard to see.
func explainSyntax(text []byte, err error) error {
	if e, ok := errors.AsType[toml.ParseError](err); ok {
		lines := bytes.Split(text, []byte("\n"))
		number := min(max(e.Position.Line, 1), len(lines))
		if fault := pastedFault(strings.TrimSuffix(string(lines[number-1]), "\r")); fault != "" {
			return fmt.Errorf("line %d %s", number, fault)
		}
	}
	return fmt.Errorf(`%s; write a setting on one line and with quotes, as in meta = "head:3334"`, strings.TrimPrefix(err.Error(), "toml: "))
}

func pastedFault(line string) string {
	// What is in plain quotes or a comment may have any character.
	bare := line
	if i := strings.IndexAny(line, `"'#`); i >= 0 {
		bare = line[:i]
	}
	switch {
	case strings.Contains(line, "\r"):
		return "ends with a carriage return alone; save the file with Unix line ends"
	case strings.HasPrefix(strings.TrimSpace(line), "```"):
		return "is a code fence that was copied with the settings; remove the lines with ```"
	case strings.ContainsAny(bare, "“”„‘’"):
		return `has curly quotes; use straight ones, as in meta = "head:3334"`
	case strings.ContainsFunc(bare, func(r rune) bool { return r != ' ' && unicode.Is(unicode.Zs, r) }):
		return "has a no-break space or the like, as in text from a web page; type the line again"
	}
	return ""
}
