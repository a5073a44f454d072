package wire

import (
	"bytes"
	"slices"
	"syscall"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// StartCommand is the metadata server's method that runs a [Command].
var StartCommand = Method[*CommandRequest, *Job]{171, "start-command"}

// Limits of a command.
const (
	MaxCommandPath = 4095
	MaxDuDepth     = 64
	// MaxGroups is the most groups that Linux gives a process, with the primary one.
	MaxGroups = 65536 + 1
)

// ErrUnknownCommand refuses a command that a later version of pfs has made.
var ErrUnknownCommand = Errorf(syscall.EOPNOTSUPP, "this command is newer than the mount or its metadata server: upgrade them")

// Names returns the parts of the command's path.
func (c *Command) Names() [][]byte { return SplitCommandPath(c.GetPath()) }

// SplitCommandPath returns the parts of a path that is written as a command's is.
func SplitCommandPath(path []byte) [][]byte {
	if len(path) == 0 {
		return nil
	}
	return bytes.Split(path, []byte("/"))
}

func checkCommandPath(path []byte) error {
	if len(path) > MaxCommandPath {
		return Errorf(syscall.ENAMETOOLONG, "a command's path has at most %d bytes", MaxCommandPath)
	}
	if slices.ContainsFunc(SplitCommandPath(path), leadsNowhereDown) {
		return Errorf(syscall.EINVAL, "a command's path must lead down from the open folder, by plain names")
	}
	return nil
}

// Check returns why a command must not be run, or nil. The mount and the server both ask.
func (c *Command) Check() error {
	if err := checkCommandPath(c.GetPath()); err != nil {
		return err
	}
	if c == nil || hasUnknownFields(c.ProtoReflect()) {
		return ErrUnknownCommand
	}
	switch kind := c.Kind.(type) {
	case *Command_Du:
		if kind.Du.GetDepth() > MaxDuDepth {
			return Errorf(syscall.EINVAL, "the depth is at most %d", MaxDuDepth)
		}
	case *Command_Quota:
		if owner := kind.Quota.GetOwner(); owner != nil && (kind.Quota.Folders || owner.Ino != 0 || len(owner.Groups) > 0) {
			return Errorf(syscall.EINVAL, "a command asks for the quota of one owner, or for those of its own path")
		}
	case *Command_Trash:
		return c.checkTrash()
	case *Command_Snapshot:
		return kind.Snapshot.check()
	case *Command_Find:
		return kind.Find.GetFilter().Check()
	case *Command_Remove:
		if len(c.Path) == 0 {
			return Errorf(syscall.EINVAL, "a removal needs a name in the open folder or below it")
		}
	default:
		return ErrUnknownCommand
	}
	return nil
}

// Changes reports whether the command may change anything.
func (c *Command) Changes() bool {
	return c.GetRemove() != nil || c.GetFind().GetDelete() || c.GetTrash() != nil && c.GetTrash().GetList() == nil || c.GetSnapshot().changes()
}

func hasUnknownFields(m protoreflect.Message) bool {
	return protorange.Range(m, func(at protopath.Values) error {
		if at.Index(-1).Step.Kind() == protopath.UnknownAccessStep {
			return ErrUnknownCommand
		}
		return nil
	}) != nil
}

func leadsNowhereDown(name []byte) bool {
	return len(name) == 0 || string(name) == "." || string(name) == ".." || bytes.IndexByte(name, 0) >= 0
}
