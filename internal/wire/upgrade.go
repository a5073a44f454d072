package wire

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
)

// The formats of what a cluster stores. In a message, 0 means the first.
const (
	FirstFormat = 1
	// MinCopiesFormat is the first in which a layout may have a minimum of copies.
	MinCopiesFormat = 2
	// DurableFormat is the first in which a layout may let changes wait for an fsync.
	DurableFormat = 2
	// NewestFormat is the newest that this program knows, and that of a new cluster.
	NewestFormat = 2
)

// Methods of the metadata server about its format.
var (
	GetUpgrade    = Method[*Empty, *UpgradeState]{200, "upgrade"}
	FinishUpgrade = Method[*FinishUpgradeRequest, *UpgradeState]{201, "finish-upgrade"}

	// These are Create and SetLayout for a layout with a minimum of copies or a pool, or one that is
	// durable at fsync. The first release would skip those fields, but it refuses a method that it lacks.
	CreateWithMinimum    = Method[*CreateRequest, *ChangeReply]{202, "create-with-minimum"}
	SetLayoutWithMinimum = Method[*SetLayoutRequest, *ChangeReply]{203, "set-layout-with-minimum"}
)

// ErrMinCopiesFormat refuses a minimum of copies in a cluster of an older format.
var ErrMinCopiesFormat = Errorf(syscall.ENOTSUP, "a minimum of copies needs format %d: upgrade all servers, and run pfs upgrade --finish", MinCopiesFormat)

// ErrDurableFormat refuses a layout that is durable at fsync in a cluster of an older format.
var ErrDurableFormat = Errorf(syscall.ENOTSUP, "durable=fsync needs format %d: upgrade all servers, and run pfs upgrade --finish", DurableFormat)

// Obstacles returns what keeps the cluster from a format, each with its remedy.
func (u *UpgradeState) Obstacles(format uint32) (obstacles []string) {
	if u.Format >= format {
		return nil
	}
	add := func(text string, args ...any) { obstacles = append(obstacles, fmt.Sprintf(text, args...)) }
	if u.Meta.GetFormat() < format {
		add("the metadata server runs an older pfs: upgrade it")
	}
	for _, d := range u.Standbys {
		if d.Format < format {
			add("a standby metadata server on %s runs an older pfs: upgrade or stop it", cmp.Or(d.Addr, "the database's machine"))
		}
	}
	for _, d := range u.Servers {
		switch {
		case d.Down:
			add("I/O server %d is down, so its version is unknown: start it, or give it up with pfs remove --lost %[1]d", d.Id)
		case d.Format != 0 && d.Format < format:
			add("I/O server %d runs an older pfs: upgrade it", d.Id)
		case d.Format == 0 && u.Meta.GetFormat() >= format:
			add("I/O server %d has not registered since the metadata server started: try again in a moment", d.Id)
		}
	}
	return obstacles
}

// Unsupported reports whether a server refused a call because it lacks the method.
// The first release tells that from other refusals only by its words.
func Unsupported(err error) bool {
	return CodeOf(err) == CodeRefused && strings.Contains(err.Error(), "does not know request")
}
