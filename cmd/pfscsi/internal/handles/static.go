package handles

import (
	"fmt"
	"path"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// IsStatic reports whether a handle is written as a static volume's.
func IsStatic(handle string) bool { return path.IsAbs(handle) }

// A Scope has the folders that handles can reach.
type Scope struct {
	Parent Parent
	// Static is the folder that holds all static volumes, or empty if there may be none.
	Static string
}

// ParseScope checks the two paths as they were typed.
func ParseScope(parent, static string) (s Scope, err error) {
	if s.Parent, err = ParseParent(parent); err != nil {
		return s, fmt.Errorf("--parent %w", err)
	}
	if static == "" {
		return s, nil
	}
	if !path.IsAbs(static) {
		return s, fmt.Errorf("--static-parent %q is not a path from the cluster's root, such as /datasets", static)
	}
	s.Static = path.Clean(static)
	return s, nil
}

// Folder returns what pods see of a volume of either kind. Whoever opens the path must follow no
// symbolic link in it.
func (s Scope) Folder(handle string) (string, error) {
	if !IsStatic(handle) {
		name, err := s.Parent.Parse(handle)
		if err != nil {
			return "", err
		}
		return s.Parent.Data(name), nil
	}
	switch parent := string(s.Parent); {
	case path.Clean(handle) != handle || strings.ContainsRune(handle, 0):
		return "", status.Errorf(codes.InvalidArgument, `the handle %q is not a plain path: leave out ".", ".." and spare slashes`, handle)
	case s.Static == "":
		return "", status.Errorf(codes.InvalidArgument, "%q is a static volume, and those are off: set the chart's staticParent, which is --static-parent", handle)
	case !within(handle, s.Static):
		return "", status.Errorf(codes.InvalidArgument, "%q is outside %s, where static volumes must be", handle, s.Static)
	case within(handle, parent) || within(parent, handle):
		return "", status.Errorf(codes.InvalidArgument, "%q overlaps %s, which has the volumes of other claims", handle, parent)
	}
	return handle, nil
}

func within(name, folder string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}
