package placement

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// Folders keeps the record of how far each server's data folder has got, and knows which servers
// have yet to compare theirs with this metadata server. history.go has the comparison. A record
// is replaced and never changed once it has been committed, and the map's version does not depend on it.
type Folders struct {
	timing  Timing
	servers roster
	unsaved []*wire.FolderRecord
	// firstHeardAt is when an I/O server first found nothing wrong with this metadata server.
	firstHeardAt time.Time
}

// load gives the servers their stored records, and marks them all as unheard since that sequence.
func (f *Folders) load(stored []*wire.FolderRecord, sequence uint64) {
	for _, record := range stored {
		if s := f.servers[record.Server]; s != nil && s.Folder == record.Folder {
			s.folder = record
		}
	}
	for _, s := range f.servers.list() {
		if s.folder.Told == 0 {
			f.edit(s).Told = max(sequence, 1)
		}
	}
}

// follow gives a server an empty record if it has none for the folder that it now has.
func (*Folders) follow(s *Server) {
	if s.folder.GetFolder() != s.Folder {
		s.folder = &wire.FolderRecord{Server: s.Id, Folder: s.Folder}
	}
}

// noteHeard takes a registration that has found nothing wrong with this metadata server.
func (f *Folders) noteHeard(s *Server, now time.Time) {
	if s.folder.Told != 0 && f.firstHeardAt.IsZero() {
		f.firstHeardAt = now
	}
}

// Confirmed reports whether the I/O servers have had their chance to say that this
// metadata server is behind. It takes one of them, and a moment for the others.
func (f *Folders) Confirmed(now time.Time) bool {
	return !f.firstHeardAt.IsZero() && now.Sub(f.firstHeardAt) >= f.timing.HeartbeatHold() || len(f.Unheard()) == 0
}

// Unheard returns the servers that have not registered since the metadata server started.
func (f *Folders) Unheard() (ids []uint32) {
	for _, s := range f.servers.list() {
		if s.folder.Told != 0 {
			ids = append(ids, s.Id)
		}
	}
	return ids
}

// noteHistory takes how far a server says that its folder has got.
func (f *Folders) noteHistory(s *Server, h *wire.History) {
	if h != nil && h.Progress > s.folder.Progress {
		f.edit(s).Progress = h.Progress
	}
	if h != nil && h.Durable > s.folder.Durable {
		// A lower one does no harm, so this alone is not worth a write.
		s.folder = proto.CloneOf(s.folder)
		s.folder.Durable = h.Durable
	}
}

// noteDisk takes a report of a server's disk, which may be nil. The size is stored, so that the
// largest pool stays the same through a restart, whichever servers have reported since.
func (f *Folders) noteDisk(s *Server, d *wire.Disk) {
	s.Disk = d
	// Some filesystems change their size a little with every write.
	if size, stored := d.GetTotal(), s.folder.DiskSize; size > 0 && max(size, stored)-min(size, stored) > stored/64 {
		f.edit(s).DiskSize = size
	}
}

// edit returns a server's folder record, to be changed before the next commit.
func (f *Folders) edit(s *Server) *wire.FolderRecord {
	s.folder = proto.CloneOf(s.folder)
	f.unsaved = append(f.unsaved, s.folder)
	return s.folder
}

// commit returns the records that have been edited since the last call.
func (f *Folders) commit() (changed []*wire.FolderRecord) {
	changed, f.unsaved = f.unsaved, nil
	return changed
}
