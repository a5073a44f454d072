package wire

import "google.golang.org/protobuf/proto"

// ApplyIntents sends a part of a session's intent log. A client calls it only after the server
// has given it a delegation, so an older server never sees it.
var ApplyIntents = Method[*ApplyIntentsRequest, *ApplyIntentsReply]{64, "apply-intents"}

// IntentsFormat is the format that delegations need, since the server stores its loans.
const IntentsFormat = 2

const (
	// MaxIntents bounds the intents of one message, and MaxShown the views that it asks for.
	MaxIntents = 512
	MaxShown   = 4 * MaxIntents
	// MaxLogBytes is about the most that a client has in its log.
	MaxLogBytes = 4 << 20
	// MaxLoan bounds the inode numbers that one request can ask for.
	MaxLoan = 4096
	// MaxReservedNames bounds the names that a session has reserved in one folder.
	MaxReservedNames = 1024
)

// FirstCookie leaves the cookies below it to "." and "..". A new entry's cookie is this plus
// the version that its folder then has.
const FirstCookie = 3

// Names returns those that the intent changes.
func (x *Intent) Names() []*Name {
	switch change := x.Change.(type) {
	case *Intent_Create:
		return []*Name{change.Create.Name}
	case *Intent_Link:
		return []*Name{change.Link.Name}
	case *Intent_Remove:
		return []*Name{change.Remove.Name}
	case *Intent_Rename:
		return []*Name{change.Rename.From, change.Rename.To}
	}
	return nil
}

// Request returns the intent's request, or nil if it is of an unknown kind.
func (x *Intent) Request() proto.Message {
	switch change := x.Change.(type) {
	case *Intent_Create:
		return change.Create
	case *Intent_Link:
		return change.Link
	case *Intent_Remove:
		return change.Remove
	case *Intent_Rename:
		return change.Rename
	case *Intent_SetAttr:
		return change.SetAttr
	case *Intent_Commit:
		return change.Commit
	}
	return nil
}
