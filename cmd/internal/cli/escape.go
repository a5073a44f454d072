package cli

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// EscapeControls escapes all that a terminal would act on, except the control that
// lays the text out. The escapes are JSON's, so valid JSON stays valid.
func EscapeControls(text string, except rune) string {
	var safe strings.Builder
	for _, r := range text {
		if r == except || strconv.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

// oneLine joins the lines of a message, and escapes what a terminal would act on.
func oneLine(message string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(strings.TrimSpace(message), "\n", "; ") {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
