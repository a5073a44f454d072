package output

import (
	"encoding/json"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
)

// AddJSONFlag gives a command the flag --json.
func AddJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// PrintJSON prints a value with indentation.
func PrintJSON[T any](w io.Writer, value T) error { return encode(w, value, "  ") }

// PrintJSONLine prints one value of many, on a line of its own.
func PrintJSONLine[T any](w io.Writer, value T) error { return encode(w, value, "") }

// encode also escapes the control characters that JSON allows but a terminal acts on.
func encode[T any](w io.Writer, value T, indent string) error {
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetIndent("", indent)
	e.SetEscapeHTML(false)
	if err := e.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, cli.EscapeControls(text.String(), '\n'))
	return err
}

// A JSONPath is a path of the cluster. JSON can't hold one that is not UTF-8, so
// such a path comes twice: once to be read, and once exactly.
type JSONPath struct {
	Path  string `json:"path,omitempty"`
	Exact []byte `json:"path_base64,omitempty"`
}

// PathOf returns a path as JSON shows it.
func PathOf(path string) JSONPath {
	if utf8.ValidString(path) {
		return JSONPath{Path: path}
	}
	return JSONPath{path, []byte(path)}
}
