package wire

import (
	"cmp"
	"math"
	"syscall"
	"time"
)

// MakeRoom is the method by which an I/O server has the trash give way to a writer.
var MakeRoom = Method[*RoomRequest, *RoomReply]{210, "make-room"}

// TrashFormat is the first format that has a trash.
const TrashFormat = 2

// ErrTrashFormat refuses to turn on the trash in a cluster of an older format.
var ErrTrashFormat = Errorf(syscall.ENOTSUP, "the trash needs format %d: upgrade all servers, and run pfs upgrade --finish", TrashFormat)

// A Keep is for how many seconds the trash keeps what is removed. 0 means not at all.
type Keep uint32

const (
	// DefaultKeep is that of a new cluster.
	DefaultKeep = day
	// MaxKeep is the longest that can be set.
	MaxKeep = maxUnits * day

	day Keep = 24 * 60 * 60
	// maxUnits bounds the different times, since the server has a queue for each that a user has.
	maxUnits = 365
)

// ErrKeep refuses a time that [KeepFor] would change.
var ErrKeep = Errorf(syscall.EINVAL, "the time must be a whole number of seconds, minutes, hours or days, and at most %d of them", maxUnits)

// KeepFor returns the shortest time that can be set and is no shorter than d, or else [MaxKeep].
func KeepFor(d time.Duration) Keep {
	for _, unit := range []Keep{1, 60, 60 * 60, day} {
		if length := unit.Duration(); d <= maxUnits*length {
			return unit * Keep((max(d, 0)+length-1)/length)
		}
	}
	return MaxKeep
}

// Duration returns the time as a duration.
func (k Keep) Duration() time.Duration { return time.Duration(k) * time.Second }

// keepsNothing is how an inode stores "off", since 0 means that it inherits.
const keepsNothing = math.MaxUint32

// OwnKeep returns the time that was set on a folder, if one was.
func (n *Inode) OwnKeep() (_ Keep, set bool) {
	if n.TrashKeep == keepsNothing {
		return 0, true
	}
	return Keep(n.TrashKeep), n.TrashKeep != 0
}

// Stored returns what [Inode.TrashKeep] is once the time has been set.
func (k Keep) Stored() uint32 { return cmp.Or(uint32(k), keepsNothing) }

// InTrash reports whether the inode has no name, but may get one back from the trash.
func (n *Inode) InTrash() bool { return n.Nlink == 0 && n.TrashLinks > 0 }

// Shelved reports whether the inode is in the trash or on its way out of it, and counts for no quota.
func (n *Inode) Shelved() bool { return n.HiddenAt != 0 }

// TrashIno returns the number under which the trash has what was removed from a folder.
func (n *Inode) TrashIno() uint64 { return cmp.Or(n.TrashOf, n.Ino) }

// maxTrashPaths lets a command with two paths fit in the frame that takes it through a mount.
const maxTrashPaths = 8000

func (c *Command) checkTrash() error {
	switch action := c.GetTrash().GetAction().(type) {
	case *TrashCommand_List, *TrashCommand_Empty:
	case *TrashCommand_Set:
		if keep := Keep(action.Set.GetKeep()); KeepFor(keep.Duration()) != keep {
			return ErrKeep
		}
	case *TrashCommand_Restore:
		if len(c.Path)+len(action.Restore.GetTo()) > maxTrashPaths {
			return Errorf(syscall.ENAMETOOLONG, "the two paths have at most %d bytes together", maxTrashPaths)
		}
		return checkCommandPath(action.Restore.GetTo())
	default:
		return ErrUnknownCommand
	}
	return nil
}
