package volumes

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/layout"
)

// KubernetesPrefix begins the parameters that are meant for the sidecars, or that they have added.
const KubernetesPrefix = "csi.storage.k8s.io/"

// A Class is the parameters of a StorageClass.
type Class struct {
	Layout layout.Layout
	// Files is the most files that a volume may have, or 0.
	Files int64
	// These are for the top folder of an empty volume.
	Mode uint32
	UID  uint32
	GID  uint32
}

// ParseClass refuses a parameter that it does not know, so that a misspelt "copies" loses no data.
func ParseClass(parameters map[string]string) (Class, error) {
	c := Class{Mode: 0o777} // so that a pod can write as any user
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if err := c.set(key, parameters[key]); err != nil {
			return c, status.Errorf(codes.InvalidArgument, "the StorageClass's parameter %q: %v", key, err)
		}
	}
	if err := c.Layout.Validate(); err != nil {
		return c, status.Errorf(codes.InvalidArgument, "the StorageClass's parameters: %v", err)
	}
	return c, nil
}

func (c *Class) set(key, value string) (err error) {
	switch key {
	case "files":
		c.Files, err = number[int64](value, 10, math.MaxInt64-1, "a number of files, such as 1000000")
	case "mode":
		c.Mode, err = number[uint32](value, 8, 0o7777, "a mode in octal, such as 2770")
	case "uid":
		c.UID, err = number[uint32](value, 10, math.MaxUint32-1, "the number of a user")
	case "gid":
		c.GID, err = number[uint32](value, 10, math.MaxUint32-1, "the number of a group")
	default:
		if !strings.HasPrefix(key, KubernetesPrefix) {
			err = c.Layout.Set(key, value)
		}
	}
	return err
}

func number[T int64 | uint32](text string, base int, most T, what string) (T, error) {
	n, err := strconv.ParseUint(text, base, 64)
	if err != nil || n > uint64(most) {
		return 0, fmt.Errorf("%q is not %s", text, what)
	}
	return T(n), nil
}

func (c Class) String() string {
	return strings.TrimSpace(fmt.Sprintf("files=%d mode=%o uid=%d gid=%d %s", c.Files, c.Mode, c.UID, c.GID, c.Layout))
}
