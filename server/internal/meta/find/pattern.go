package find

import (
	"path"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A pattern is one of [path.Match]. A malformed one matches nothing.
type pattern struct {
	text string
	// Each part is a star, or else matches one character.
	parts []string
}

var patternPart = regexp.MustCompile(`(?s)\\.|\[(?:\\.|[^\]])*\]|.`)

func newPattern(text string) pattern { return pattern{text, patternPart.FindAllString(text, -1)} }

func (p pattern) matches(name string) bool {
	if matches, _ := path.Match(p.text, name); !matches {
		return false
	}
	// There a star may end within a character, whose other bytes then pass for whole ones.
	return utf8.RuneCountInString(name) == len(name) || p.matchesChars(strings.Split(name, ""))
}

func (p pattern) matchesChars(chars []string) bool {
	// After a mismatch the latest star takes one more character.
	at, afterStar, starEnd := 0, -1, 0
	for next := 0; next < len(chars); {
		switch {
		case at < len(p.parts) && p.parts[at] == "*":
			at, afterStar, starEnd = at+1, at+1, next
		case at < len(p.parts) && matchesChar(p.parts[at], chars[next]):
			at, next = at+1, next+1
		case afterStar < 0:
			return false
		default:
			at, next, starEnd = afterStar, starEnd+1, starEnd+1
		}
	}
	return strings.Trim(strings.Join(p.parts[at:], ""), "*") == ""
}

func matchesChar(part, char string) bool {
	matches, _ := path.Match(part, char)
	return matches
}

// fold is [strings.ToLower], except that it keeps the bytes that are not UTF-8. That would make them all alike.
func fold(s string) string {
	if utf8.ValidString(s) {
		return strings.ToLower(s)
	}
	chars := strings.Split(s, "")
	for i, char := range chars {
		if utf8.ValidString(char) {
			chars[i] = strings.ToLower(char)
		}
	}
	return strings.Join(chars, "")
}
