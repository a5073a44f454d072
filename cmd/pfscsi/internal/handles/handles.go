// Package handles converts between the names and handles that Kubernetes holds and the paths
// that they stand for. It does no I/O. PersistentVolumes keep their handles for good, so
// neither the handles nor this tree may change:
//
//	PARENT/locks                    a file with a byte for each lock
//	PARENT/volumes/NAME             a volume's home, with its record and its snapshots
//	PARENT/volumes/NAME/data        what pods see, with the quota
//	PARENT/snapshots/NAME           a symbolic link to what the snapshot holds
//	PARENT/snapshots/.NAME          that link, until the snapshot is known to be durable
//
// The handle of such a volume or snapshot is NAME@PARENT. That of a static volume is its path.
package handles

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A handle has at most 128 bytes, which a name, a separator and a parent share.
const maxParent = 64

// Data is the folder in a volume's home that pods see.
const Data = "data"

// A Name is that of a volume or a snapshot. It is always a single, ordinary name in a folder.
type Name string

var (
	plainName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	hashedName = regexp.MustCompile(`^_[0-9a-f]{40}$`)
)

// NameFor returns the name for what a request calls asked, which may be any text.
func NameFor(asked string) Name {
	if plainName.MatchString(asked) {
		return Name(asked)
	}
	sum := sha256.Sum256([]byte(asked))
	return Name(fmt.Sprintf("_%x", sum[:20]))
}

// ParseName reports whether [NameFor] could have returned text.
func ParseName(text string) (Name, bool) {
	if plainName.MatchString(text) || hashedName.MatchString(text) {
		return Name(text), true
	}
	return "", false
}

// A Parent is the folder that the driver owns, as a path from the cluster's root.
type Parent string

// ParseParent checks a path that was typed.
func ParseParent(typed string) (Parent, error) {
	switch clean := path.Clean(typed); {
	case !path.IsAbs(clean) || clean == "/":
		return "", fmt.Errorf("%q is not a folder below the cluster's root, such as /kubernetes", typed)
	case len(clean) > maxParent:
		return "", fmt.Errorf("%q is longer than %d bytes, and so does not fit in a volume's handle", typed, maxParent)
	default:
		return Parent(clean), nil
	}
}

func (p Parent) Locks() string                  { return string(p) + "/locks" }
func (p Parent) Volumes() string                { return string(p) + "/volumes" }
func (p Parent) Snapshots() string              { return string(p) + "/snapshots" }
func (p Parent) Home(volume Name) string        { return p.Volumes() + "/" + string(volume) }
func (p Parent) Data(volume Name) string        { return p.Home(volume) + "/" + Data }
func (p Parent) Link(snapshot Name) string      { return p.Snapshots() + "/" + string(snapshot) }
func (p Parent) DraftLink(snapshot Name) string { return p.Snapshots() + "/." + string(snapshot) }
func (p Parent) Handle(name Name) string        { return string(name) + "@" + string(p) }

// Parse returns the name in a handle. The error is NotFound only if no driver can have made the
// handle. Of what is in another parent this driver knows nothing, so it must not call that gone.
func (p Parent) Parse(handle string) (Name, error) {
	text, parent, _ := strings.Cut(handle, "@")
	name, ok := ParseName(text)
	switch parsed, err := ParseParent(parent); {
	case handle == "":
		return "", status.Error(codes.InvalidArgument, "the request has no handle")
	case IsStatic(handle):
		return "", status.Errorf(codes.InvalidArgument, "%q is a static volume, which the driver only mounts", handle)
	case !ok || err != nil || string(parsed) != parent:
		return "", status.Errorf(codes.NotFound, "%q is no handle of this driver's: a static volume's is its path from the cluster's root", handle)
	case parsed != p:
		return "", status.Errorf(codes.FailedPrecondition, "%s was made in %s, but the driver's parent folder is now %s", name, parsed, p)
	}
	return name, nil
}
