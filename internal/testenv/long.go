package testenv

import (
	"os"
	"strconv"
)

// LongRuns reports whether PFS_TEST_LONG asks for the longest tests, and for others at their full size.
// It is a variable, since go test ./... can't take a flag that only some packages know.
func LongRuns() bool {
	long, _ := strconv.ParseBool(os.Getenv("PFS_TEST_LONG"))
	return long
}

// Long skips a test unless [LongRuns] holds.
func Long(t T) {
	t.Helper()
	if !LongRuns() {
		t.Skip("runs only with PFS_TEST_LONG=true")
	}
}
