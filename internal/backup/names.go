package backup

import (
	"cmp"
	"strings"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Folder is where an I/O server keeps backups, in its data folder.
const Folder = "backups"

const (
	namePrefix, nameSuffix = "metadata-", ".backup"
	logPrefix              = "log-"
	nameLayout             = "20060102-150405"
)

// Name returns the name that an I/O server gives to a backup of that time.
func Name(t time.Time) string { return namePrefix + t.UTC().Format(nameLayout) + nameSuffix }

// LogName returns the name of that backup's log.
func LogName(t time.Time) string { return logPrefix + t.UTC().Format(nameLayout) }

// ParseName undoes [Name].
func ParseName(name string) (time.Time, bool) {
	t, err := time.Parse(nameLayout, strings.TrimSuffix(strings.TrimPrefix(name, namePrefix), nameSuffix))
	return t, err == nil && Name(t) == name
}

// ParseLogName undoes [LogName].
func ParseLogName(name string) (time.Time, bool) {
	t, err := time.Parse(nameLayout, strings.TrimPrefix(name, logPrefix))
	return t, err == nil && LogName(t) == name
}

// Kept describes one of an I/O server's backups.
type Kept struct {
	// Time is the one in its name.
	Time time.Time
	// Head is nil if the backup can't be read.
	Head *wire.BackupHead
}

// Compare orders backups from old to new. It goes by the cluster's own counters,
// and by the clock, which may have been set back, only where those are equal.
func (k Kept) Compare(other Kept) int {
	a, b := k.Head, other.Head
	return cmp.Or(cmp.Compare(a.GetEpoch(), b.GetEpoch()), cmp.Compare(a.GetSequence(), b.GetSequence()),
		cmp.Compare(a.GetNextIno(), b.GetNextIno()), k.Time.Compare(other.Time))
}
