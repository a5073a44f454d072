package wire

// Space adds up the disks of the I/O servers that are up. A disk counts once,
// however many servers share it.
func (s *StatusReply) Space() *Disk {
	sum, seen := &Disk{}, map[string]bool{}
	for _, server := range s.Servers {
		if disk := server.Disk; server.Up && disk != nil && !seen[disk.Id] {
			seen[disk.Id] = true
			sum.Total, sum.Free, sum.Available = sum.Total+disk.Total, sum.Free+disk.Free, sum.Available+disk.Available
		}
	}
	return sum
}
