// Package version tells which build of pfs this is.
package version

import (
	"runtime/debug"
	"strings"
	"sync"
)

const module = "github.com/pfs/pfs"

// stamped is set by the linker when packages are built.
var stamped string

// String returns a version such as v1.2.0, or "devel" if the build recorded none.
// In a program that imports pfs, it is the version of pfs.
func String() string { return find() }

var find = sync.OnceValue(func() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && strings.HasPrefix(m.Version, "v") {
				return m.Version
			}
		}
	}
	return "devel"
})
