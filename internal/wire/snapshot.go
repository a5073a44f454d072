package wire

import (
	"bytes"
	"cmp"
	"syscall"
	"unicode"
	"unicode/utf8"
)

var (
	// GetLayers is the metadata server's method that tells a primary what snapshots need of an object.
	GetLayers = Method[*LayersRequest, *LayersReply]{220, "layers"}
	// WorkOnLayers is an I/O server's method, for the metadata server.
	WorkOnLayers = Method[*LayerWork, *LayerProgress]{221, "work-on-layers"}
	// SyncAll has an I/O server make durable all the writes that it has answered.
	SyncAll = Method[*Empty, *Empty]{222, "sync-all"}
)

const (
	// SnapshotFormat is the first format that has snapshots.
	SnapshotFormat = 2
	// SnapshotsEntry is the hidden entry through which a folder's snapshots are read.
	SnapshotsEntry = ".snapshots"

	// MaxFolderSnapshots bounds the snapshots of one folder, and MaxUserSnapshots those that one
	// user other than root has taken or scheduled, in all folders.
	MaxFolderSnapshots = 256
	MaxUserSnapshots   = 64
)

// Errors of snapshots.
var (
	ErrSnapshotFormat = Errorf(syscall.ENOTSUP, "snapshots need format %d: upgrade all servers, and run pfs upgrade --finish", SnapshotFormat)
	ErrInSnapshot     = Errorf(syscall.EROFS, "nothing in a snapshot can be changed")
	ErrNoRoomToSave   = Errorf(syscall.ENOSPC, "the metadata server's disk is too full to save what a snapshot holds: delete snapshots, or free space on that disk")
	ErrSnapshotGone   = Errorf(syscall.ESTALE, "the snapshot has been deleted")
)

// FirstSnapshotIno is below the numbers that inodes have in snapshots, and above all others.
const FirstSnapshotIno = 1 << 62

// InSnapshot reports whether an inode number is of a snapshot, or of the hidden folder that has them.
func InSnapshot(ino uint64) bool { return ino >= FirstSnapshotIno }

// snapshotBit marks the generation that a file has in a snapshot. The rest is the snapshot's id.
// Every client passes a generation on to the I/O servers, and a capability covers it.
const snapshotBit = 1 << 63

// SnapshotGeneration returns the generation by which a request reads an object as a snapshot holds it.
func SnapshotGeneration(snapshot uint64) uint64 { return snapshotBit | snapshot }

// Snapshot returns the snapshot in which the request names the object, or 0.
func (o *Object) Snapshot() uint64 {
	if o.GetGeneration()&snapshotBit == 0 {
		return 0
	}
	return o.Generation &^ snapshotBit
}

const (
	layerShift = 12
	// MaxLayerNumber is the highest number of a [Layer].
	MaxLayerNumber = 1<<(32-layerShift) - 1
)

// LayerIndex returns the index of a layer's object, from that of the file's object.
func LayerIndex(number, index uint32) uint32 { return number<<layerShift | index }

// SplitIndex undoes LayerIndex. The number is 0 for an object of the file itself.
func SplitIndex(layerIndex uint32) (number, index uint32) {
	return layerIndex >> layerShift, layerIndex & (1<<layerShift - 1)
}

// Layer returns the file's layer with that number, or nil.
func (n *Inode) Layer(number uint32) *Layer {
	for _, l := range n.Layers {
		if l.Number == number {
			return l
		}
	}
	return nil
}

// Length returns that of one of the layer's objects, or 0 if it has not been made. l may be nil.
func (l *Layer) Length(index uint32) int64 {
	if int(index) < len(l.GetLengths()) {
		return l.Lengths[index]
	}
	return 0
}

// Total returns how many snapshots the schedule keeps. s may be nil.
func (s *SnapshotSchedule) Total() uint64 {
	return uint64(s.GetHourly()) + uint64(s.GetDaily()) + uint64(s.GetWeekly()) + uint64(s.GetMonthly())
}

func (c *SnapshotCommand) changes() bool {
	return c != nil && c.GetList() == nil && c.GetDiff() == nil && c.GetGetSchedule() == nil
}

func (c *SnapshotCommand) check() error {
	switch action := c.GetAction().(type) {
	case *SnapshotCommand_Create:
		return checkSnapshotName(action.Create)
	case *SnapshotCommand_Delete:
		return checkSnapshotName(action.Delete)
	case *SnapshotCommand_Diff:
		from := action.Diff.GetFrom()
		if to := action.Diff.GetTo(); len(to) > 0 {
			return cmp.Or(checkSnapshotName(from), checkSnapshotName(to))
		}
		return checkSnapshotName(from)
	case *SnapshotCommand_SetSchedule:
		if action.SetSchedule.Total() > MaxFolderSnapshots {
			return Errorf(syscall.EINVAL, "a folder may have %d snapshots, and this schedule would keep %d", MaxFolderSnapshots, action.SetSchedule.Total())
		}
	case *SnapshotCommand_List, *SnapshotCommand_GetSchedule:
	default:
		return ErrUnknownCommand
	}
	return nil
}

func checkSnapshotName(name []byte) error {
	switch {
	case len(name) > MaxName:
		return Errorf(syscall.ENAMETOOLONG, "a snapshot's name has at most %d bytes", MaxName)
	case leadsNowhereDown(name) || bytes.ContainsRune(name, '/'):
		return Errorf(syscall.EINVAL, "a snapshot's name must be one that a folder could have, with no slash")
	case !utf8.Valid(name) || bytes.ContainsFunc(name, unicode.IsControl):
		return Errorf(syscall.EINVAL, "a snapshot's name must be text in UTF-8, with no control character")
	}
	return nil
}
