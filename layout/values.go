package layout

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/docker/go-units"
)

// blank reports whether r means nothing around a value. Editors add a byte
// order mark, and C programs store an xattr with its NUL.
func blank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' || r == 0 }

func trim(s string) string { return strings.TrimFunc(s, blank) }

// word returns the usual spelling of a key or name.
func word(s string) string { return strings.ReplaceAll(strings.ToLower(trim(s)), "-", "_") }

// quote makes input fit for a one-line message.
func quote(s string) string { return fmt.Sprintf("%.60q", trim(s)) }

// split returns the items between separators, leaving out blank ones.
func split(s, separators string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = trim(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(trim(s))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s is not a count: use a whole number from 1 up", quote(s))
	}
	return n, nil
}

func formatCount(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func parseSize(s string) (int64, error) {
	n, err := units.RAMInBytes(strings.Join(strings.FieldsFunc(s, blank), " "))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s is not a size: use a positive one such as 64K, 4MiB or 4194304", quote(s))
	}
	return n, nil
}

// formatSize is exact, so that its result parses to the same size.
func formatSize(n int64) string {
	suffix := ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, suffix = n/1024, next
	}
	return strconv.FormatInt(n, 10) + suffix
}

func parseInlineSize(s string) (int64, error) {
	switch word(s) {
	case "off", "none", "no", "_1":
		return NoInline, nil
	}
	if n, err := units.RAMInBytes(trim(s)); err == nil && n == 0 {
		return NoInline, nil
	}
	return parseSize(s)
}

func parseServers(s string) ([]ServerID, error) {
	var servers []ServerID
	for _, item := range split(s, ",; \t\r\n") {
		id, err := strconv.ParseUint(item, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s is not a server's id: use a list of numbers such as 1,3,4", quote(item))
		}
		servers = append(servers, ServerID(id))
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf("%s names no server: use a list such as 1,3,4", quote(s))
	}
	return servers, nil
}

func formatServers(servers []ServerID) string {
	items := make([]string, len(servers))
	for i, id := range servers {
		items[i] = strconv.FormatUint(uint64(id), 10)
	}
	return strings.Join(items, ",")
}

func parseStrips(s string) ([]Strip, error) {
	var strips []Strip
	for _, item := range split(s, ";,\n") {
		index, size, ok := strings.Cut(item, ":")
		object, err := strconv.Atoi(trim(index))
		if !ok || err != nil {
			return nil, fmt.Errorf("%s is not a strip: use object:size, as in 0:32K;1:64K", quote(item))
		}
		n, err := parseSize(size)
		if err != nil {
			return nil, err
		}
		strips = append(strips, Strip{Object: object, Size: n})
	}
	if len(strips) == 0 {
		return nil, fmt.Errorf("%s names no strip: use a list such as 0:32K;1:64K", quote(s))
	}
	return strips, nil
}

func formatStrips(strips []Strip, size func(int64) string) string {
	items := make([]string, len(strips))
	for i, s := range strips {
		items[i] = strconv.Itoa(s.Object) + ":" + size(s.Size)
	}
	return strings.Join(items, ";")
}
