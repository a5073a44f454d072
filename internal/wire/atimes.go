package wire

// ReportReads is the metadata server's method that moves access times forward.
var ReportReads = Method[*ReportReadsRequest, *ReportReadsReply]{61, "report-reads"}

// MaxAccessTimes bounds the access times of one message.
const MaxAccessTimes = 4096

// AccessTime returns the inode's own access time.
func (n *Inode) AccessTime() *AccessTime {
	return &AccessTime{Ino: n.Ino, Version: n.Version, Atime: n.Atime}
}
