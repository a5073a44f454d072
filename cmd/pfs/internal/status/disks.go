package status

import "github.com/pfs/pfs/cmd/pfs/internal/output"

// diskWarnings lists the risks that come from the servers' filesystems.
func (s status) diskWarnings() (warnings remarks) {
	add, meta := warnings.add, s.MetaSpace
	if s.Metadata != nil && s.Metadata.DiskFull && !meta.nearlyFull() && !meta.shortOfInodes() {
		inodes := meta.disk.InodesAreScarcer()
		add(inodes, "the metadata server's disk is out of inodes, so no file can be made: remove other programs' files from it")
		add(!inodes, "the metadata server's disk is full, so no file can be made: remove files, or free space on it")
	}
	var copyOnWrite []uint32
	var highest int64
	for _, server := range s.Servers {
		if server.Space.disk.GetCopyOnWrite() {
			copyOnWrite = append(copyOnWrite, server.ID)
		}
		highest = max(highest, server.Space.disk.ObjectLimit())
	}
	add(len(copyOnWrite) > 0, "the filesystem under %s copies on write, so a write may find it full even where fallocate has reserved space: keep some free, or use ext4 or XFS",
		nameServers(copyOnWrite))
	for _, server := range s.Servers {
		limit := server.Space.disk.ObjectLimit()
		add(limit < highest, "the filesystem under I/O server %d allows no object over %s, which lowers the largest file size on all servers: make it with blocks of 4 KiB",
			server.ID, output.Size(uint64(limit)))
	}
	return warnings
}
