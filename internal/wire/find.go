package wire

import (
	"path"
	"syscall"
)

// Limits of a walk by a [FindCommand] or a [RemoveCommand].
const (
	MaxPatterns, MaxPattern = 16, 255
	// MaxWalkDepth bounds the levels of folders, since each removal checks all of them again.
	MaxWalkDepth = 256
	// MaxCovered bounds the mount points that a caller may have within a mount.
	MaxCovered = 4096

	maxTypes = 7
)

// Check returns why a filter must not be used, or nil.
func (f *Filter) Check() error {
	if len(f.GetNames()) > MaxPatterns || len(f.GetTypes()) > maxTypes {
		return Errorf(syscall.EINVAL, "a search has at most %d patterns, and each type once", MaxPatterns)
	}
	for _, p := range f.GetNames() {
		if len(p.Text) > MaxPattern {
			return Errorf(syscall.ENAMETOOLONG, "a pattern has at most %d bytes", MaxPattern)
		}
		if _, err := path.Match(string(p.Text), ""); err != nil {
			return Errorf(syscall.EINVAL, `the pattern %q is malformed: close each [, and write \[ or \\ for those characters themselves`, p.Text)
		}
	}
	return nil
}

// Hold reports whether a number is within the bounds, which may be nil.
func (b *Bounds) Hold(n int64) bool {
	return b == nil || (b.Above == nil || n > *b.Above) && (b.Below == nil || n < *b.Below)
}
