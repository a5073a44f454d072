package mountopt

import (
	"fmt"
	"regexp"
	"strings"
)

// A List is the value of a flag that takes options with commas, as mount -o does. A comma
// between double quotes is a part of its option, as in context="s0:c1,c2".
type List []string

var oneOption = regexp.MustCompile(`(?:[^,"]|"[^"]*")+`)

// Set adds the options of one argument.
func (l *List) Set(text string) error {
	if strings.Count(text, `"`)%2 != 0 {
		return fmt.Errorf("a double quote is not closed in %s", text)
	}
	for _, option := range oneOption.FindAllString(text, -1) {
		*l = append(*l, Unquote(option))
	}
	return nil
}

// String returns an argument from which Set would make the same list.
func (l *List) String() string {
	var options []string
	for _, option := range *l {
		if strings.Contains(option, ",") && !strings.Contains(option, `"`) {
			option = `"` + option + `"`
		}
		options = append(options, option)
	}
	return strings.Join(options, ",")
}

// Type names the kind of value, for package pflag.
func (*List) Type() string { return "options" }

// Unquote takes away the double quotes around a value, if it has them.
func Unquote(value string) string {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		return value[1 : len(value)-1]
	}
	return value
}
