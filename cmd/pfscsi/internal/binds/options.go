package binds

import (
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Attrs are the flags that a bind mount can have apart from the node's mount, as for mount_setattr(2).
type Attrs uint64

// ReadOnly is the option ro.
const ReadOnly Attrs = unix.MOUNT_ATTR_RDONLY

var attrsByName = map[string]Attrs{
	"ro": ReadOnly, "noexec": unix.MOUNT_ATTR_NOEXEC, "nosuid": unix.MOUNT_ATTR_NOSUID,
	"nodev": unix.MOUNT_ATTR_NODEV, "nosymfollow": unix.MOUNT_ATTR_NOSYMFOLLOW,
}

// ParseAttrs reads the mountOptions of a StorageClass or a PersistentVolume.
func ParseAttrs(options []string) (attrs Attrs, _ error) {
	for option := range strings.SplitSeq(strings.Join(options, ","), ",") {
		attr, known := attrsByName[option]
		if !known && !slices.Contains([]string{"", "rw", "defaults"}, option) {
			name, _, _ := strings.Cut(option, "=") // the value may be a secret
			return 0, status.Errorf(codes.InvalidArgument,
				"a volume can't have the mount option %q, only ro, noexec, nosuid, nodev and nosymfollow: the others belong to the node's one mount", name)
		}
		attrs |= attr
	}
	return attrs, nil
}

func attrsOf(m *mountinfo.Info) (attrs Attrs) {
	for option := range strings.SplitSeq(m.Options, ",") {
		attrs |= attrsByName[option]
	}
	return attrs
}
