package wire

// Reserved is the method by which an I/O server lists the disk that is reserved for an object.
// Of the request, hole does not count.
var Reserved = Method[*SeekRequest, *ReservedReply]{96, "reserved"}

// ReserveCopy is a primary's order to reserve disk for a copy that is joining.
var ReserveCopy = Method[*ReserveRequest, *Empty]{116, "reserve-copy"}

// InodesPerObject is how many inodes of an I/O server's disk an object takes: one for its
// data, and one for its checksums.
const InodesPerObject = 2

// ShortOfBytes reports whether less than a fiftieth is available, or too little for one request.
func (d *Disk) ShortOfBytes() bool {
	return d.GetAvailable() < max(d.GetTotal()/50, min(MaxPayload, d.GetTotal()/8))
}

// ShortOfInodes reports whether less than a fiftieth is available, or too few for a handful of
// objects. It is false where the filesystem does not count them.
func (d *Disk) ShortOfInodes() bool {
	return d.GetAvailableInodes() < max(d.GetInodes()/50, min(8*InodesPerObject, d.GetInodes()/8))
}

// NearlyFull reports whether new data should go elsewhere.
func (d *Disk) NearlyFull() bool { return d.ShortOfBytes() || d.ShortOfInodes() }

// Low reports whether the disk is nearly full, or so near it that a file of ordinary size may not
// fit. A file keeps its servers as it grows, so a small disk has to be avoided early.
func (d *Disk) Low() bool {
	bytes, inodes := d.LowMarks()
	return d.GetAvailable() < bytes || d.GetAvailableInodes() < inodes
}

// LowMarks returns how many bytes and inodes must be available for the disk not to be low.
func (d *Disk) LowMarks() (bytes, inodes uint64) {
	return max(d.GetTotal()/50, min(d.GetTotal()/4, 1<<30)), max(d.GetInodes()/50, min(d.GetInodes()/4, 4096))
}

// InodesAreScarcer reports whether a smaller share of the inodes is available than of the bytes.
// It tells what a full disk lacks. XFS makes inodes from free bytes, and so runs short of both at once.
func (d *Disk) InodesAreScarcer() bool {
	return float64(d.GetAvailableInodes())*float64(d.GetTotal()) < float64(d.GetAvailable())*float64(d.GetInodes())
}

// ObjectLimit returns how far an object may grow on this disk.
func (d *Disk) ObjectLimit() int64 {
	if size := d.GetMaxFileSize(); size > 0 {
		return min(size, MaxObjectSize)
	}
	return MaxObjectSize
}

// ObjectLimit returns how far an object may grow, and still fit on each of the I/O servers.
func (s *StatusReply) ObjectLimit() int64 {
	limit := int64(MaxObjectSize)
	for _, server := range s.Servers {
		limit = min(limit, server.Disk.ObjectLimit())
	}
	return limit
}

// FreeFiles estimates how many more files the cluster can hold, if each has one object of one copy.
func (s *StatusReply) FreeFiles() uint64 {
	// An inode and its names take about this much of the metadata server's disk.
	const inodeBytes = 256
	if s.DiskFull {
		return 0
	}
	files := s.Disk.GetAvailable() / inodeBytes
	if space := s.Space(); space.Inodes > 0 {
		files = min(files, space.AvailableInodes/InodesPerObject)
	}
	return files
}
