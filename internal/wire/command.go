package wire

import (
	"bytes"
	"slices"
	"syscall"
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
func (c *Command) Names() [][]byte {
	if len(c.GetPath()) == 0 {
		return nil
	}
	return bytes.Split(c.Path, []byte("/"))
}

// Check returns why a command must not be run, or nil. The mount and the server both ask.
func (c *Command) Check() error {
	if len(c.GetPath()) > MaxCommandPath {
		return Errorf(syscall.ENAMETOOLONG, "a command's path has at most %d bytes", MaxCommandPath)
	}
	if slices.ContainsFunc(c.Names(), leadsNowhereDown) {
		return Errorf(syscall.EINVAL, "a command's path must lead down from the open folder, by plain names")
	}
	var unknown []byte
	switch kind := c.GetKind().(type) {
	case *Command_Du:
		if kind.Du.GetDepth() > MaxDuDepth {
			return Errorf(syscall.EINVAL, "the depth is at most %d", MaxDuDepth)
		}
		unknown = kind.Du.ProtoReflect().GetUnknown()
	case *Command_Quota:
		if owner := kind.Quota.GetOwner(); owner != nil && (kind.Quota.Folders || owner.Ino != 0 || len(owner.Groups) > 0) {
			return Errorf(syscall.EINVAL, "a command asks for the quota of one owner, or for those of its own path")
		}
		unknown = slices.Concat(kind.Quota.ProtoReflect().GetUnknown(), kind.Quota.GetOwner().ProtoReflect().GetUnknown())
	default:
		return ErrUnknownCommand
	}
	if len(unknown) > 0 || len(c.ProtoReflect().GetUnknown()) > 0 {
		return ErrUnknownCommand
	}
	return nil
}

func leadsNowhereDown(name []byte) bool {
	return len(name) == 0 || string(name) == "." || string(name) == ".." || bytes.IndexByte(name, 0) >= 0
}
