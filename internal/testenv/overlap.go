package testenv

import (
	"flag"
	"runtime"
	"strconv"
)

// Overlap is for the TestMain of a package whose tests mostly wait. It lets at least n of
// them run at once, however few the processors. The -parallel flag still overrides that.
func Overlap(n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}
