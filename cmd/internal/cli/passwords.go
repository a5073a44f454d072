package cli

import "regexp"

var (
	passwordInURL     = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)
	passwordAsKeyword = regexp.MustCompile(`(?i)(password\s*=\s*)(?:'[^']*'|\S*[^\s"])`)
)

// hidePasswords is for an error that repeats an argument, which may be a database's URL or one of
// its keywords that was typed in the wrong place. A daemon's errors go to a log that others read.
func hidePasswords(message string) string {
	return passwordAsKeyword.ReplaceAllString(passwordInURL.ReplaceAllString(message, "${1}xxxxx@"), "${1}xxxxx")
}
