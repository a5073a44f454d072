package wire

import "syscall"

// RenameWithWhiteout is Rename for a request with a whiteout. The first release would skip that
// field, but it refuses a method that it lacks.
var RenameWithWhiteout = Method[*RenameRequest, *ChangeReply]{62, "rename-with-whiteout"}

// Create returns the request that would make the whiteout under a name.
func (w *Whiteout) Create(name *Name) *CreateRequest {
	return &CreateRequest{Name: name, Mode: syscall.S_IFCHR, Uid: w.Uid, Gid: w.Gid}
}
