package layout

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// String returns the fields that are set, as in "stripe_size=4MiB stripe_count=8".
func (l Layout) String() string {
	var fields []string
	for _, key := range keys {
		if value, ok := l.Get(key); ok {
			fields = append(fields, key+"="+value)
		}
	}
	return strings.Join(fields, " ")
}

// MarshalText returns the text that String does.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// assignment finds where a field begins. Spaces don't tell, as a value may have
// some.
var assignment = regexp.MustCompile(`(?:^|[\s,;]+)([A-Za-z][\w-]*)\s*=`)

// UnmarshalText replaces l with the valid layout that a list of key=value pairs
// describes. The keys and values are those of [Layout.Set].
func (l *Layout) UnmarshalText(text []byte) error {
	var next Layout
	for rest := trim(string(text)); rest != ""; {
		at := assignment.FindStringSubmatchIndex(rest)
		if at == nil || at[0] != 0 {
			return fmt.Errorf("%s is not a layout: use key=value pairs, as in stripe_size=4M stripe_count=8", quote(rest))
		}
		key, value := rest[at[2]:at[3]], rest[at[1]:]
		rest = ""
		if following := assignment.FindStringIndex(value); following != nil {
			value, rest = value[:following[0]], value[following[0]:]
		}
		if err := next.Set(key, value); err != nil {
			return err
		}
	}
	return l.replace(next)
}

// fields is a Layout without its methods, which package json would call.
type fields Layout

// MarshalJSON returns an object with the fields that are set, under the keys of
// [Layout.Set]. Sizes are numbers of bytes.
func (l Layout) MarshalJSON() ([]byte, error) { return json.Marshal(fields(l)) }

// UnmarshalJSON replaces l with the valid layout that an object describes.
func (l *Layout) UnmarshalJSON(data []byte) error {
	var next *fields
	if err := json.Unmarshal(data, &next); err != nil || next == nil {
		return err // null changes nothing, as for other types
	}
	return l.replace(Layout(*next))
}

func (l *Layout) replace(next Layout) error {
	if err := next.Validate(); err != nil {
		return err
	}
	*l = next
	return nil
}
