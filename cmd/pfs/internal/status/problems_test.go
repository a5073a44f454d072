package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func soundReply() *wire.StatusReply {
	disk := &wire.Disk{Total: 100, Free: 50, Available: 50}
	return &wire.StatusReply{
		Disk: disk, Health: &wire.Health{Groups: 8}, DamagedFiles: new(uint64(0)), MetadataLog: &wire.MetadataLog{},
		Servers: []*wire.ServerStatus{{Server: &wire.Server{Id: 1}, Up: true, Disk: disk}},
	}
}

// withLog has the metadata on disk "a", and an I/O server on each of the disks, each on a host of its own.
func withLog(keepers []uint32, disks ...string) func(*wire.StatusReply) {
	return func(r *wire.StatusReply) {
		r.Disk.Id, r.MetadataLog.Keepers, r.Servers = "a", keepers, nil
		for i, disk := range disks {
			r.Servers = append(r.Servers, &wire.ServerStatus{
				Server: &wire.Server{Id: uint32(i + 1), Domain: fmt.Sprint(i)}, Up: true, Disk: &wire.Disk{Id: disk, Total: 100, Free: 50, Available: 50},
			})
		}
	}
}

func TestOnlyLostOrUnavailableDataFailsStatus(t *testing.T) {
	for _, c := range []struct {
		change func(*wire.StatusReply)
		line   string
	}{
		{func(*wire.StatusReply) {}, "Nothing is wrong."},
		{func(r *wire.StatusReply) { r.DamagedFiles, r.MetadataLog = nil, nil }, "not known to this metadata server"},
		{func(r *wire.StatusReply) { r.InDatabase, r.MetadataLog = true, nil }, "are the database's job"},
		{func(r *wire.StatusReply) { r.DiskFull = true }, "Warning: the metadata server's disk is full"},
		{func(r *wire.StatusReply) { r.MetadataLog.AtRisk = int64(time.Minute) }, "Warning: only the metadata server's disk has the changes of the last 1m0s"},
		{withLog([]uint32{1, 2}, "a", "b"), "Nothing is wrong."},
		{withLog([]uint32{1}, "b"), "Nothing is wrong."},
		{withLog([]uint32{1}, "b", "c"), "Warning: the metadata's log is on 1 I/O server, and should be on 2"},
		{withLog([]uint32{1, 2}, "a", "a", "b"), "Warning: the metadata's log is only on the metadata's own disk, on I/O servers 1, 2"},
		{withLog([]uint32{1}, "a", "a"), "Warning: the whole cluster is on one disk"},
		{func(r *wire.StatusReply) { withLog(nil, "a", "a")(r); r.MetadataLog.Unused = true }, "Nothing is wrong."},
		{func(r *wire.StatusReply) { r.Health.Auditing = 2 }, "Warning: the files in 2 of 8 groups have yet to be checked for lost data"},
		{func(r *wire.StatusReply) { r.Health.Crowded = 8 }, "Warning: copies share a host in 8 of 8 groups"},
		{func(r *wire.StatusReply) {
			r.Partitions = []*wire.Partition{{Server: 1, FromServers: []uint32{2, 3}, Clients: 2, Hosts: [][]byte{[]byte("a\x1b"), []byte("b")}}}
		}, `Warning: I/O server 1 is up, but can't be reached from I/O servers 2, 3 and 2 clients (on a\x1b, b): check`},
		{func(r *wire.StatusReply) { r.Unconfirmed = true }, "Warning: the metadata server has just started"},
		{func(r *wire.StatusReply) { r.Servers[0].Quarantined = &wire.Quarantined{Objects: 1, Bytes: 1024} }, "Warning: I/O server 1 has 1 object (1KiB) in its quarantine"},
		{func(r *wire.StatusReply) { r.DamagedFiles = new(uint64(1)) }, "Problem: data is lost in 1 file"},
		{func(r *wire.StatusReply) { r.Health.Unwritable = 1 }, "Problem: writes are refused in 1 of 8 groups"},
		{func(r *wire.StatusReply) { r.Behind = 1 }, "Problem: the metadata server has an older namespace"},
		{func(r *wire.StatusReply) { r.Health.Salvages = []*wire.Salvage{{Server: 1, Groups: 3}} }, "Problem: no current copy is left of 3 of 8 groups, and I/O server 1"},
	} {
		reply := soundReply()
		c.change(reply)
		s := statusOf(reply)
		for i := range s.Servers {
			s.Servers[i].Reachable = true
		}
		s.Problems, s.Warnings = s.problems(), s.warnings()
		var text strings.Builder
		if err := s.print(&text); err != nil {
			t.Fatal(err)
		}
		if len(s.Warnings) > 1 {
			t.Errorf("one risk gives the warnings %q", s.Warnings)
		}
		problem, warning := strings.HasPrefix(c.line, "Problem"), strings.HasPrefix(c.line, "Warning")
		if !strings.Contains(text.String(), c.line) || (s.verdict() != nil) != problem || strings.Contains(text.String(), "Nothing is wrong") == (problem || warning) {
			t.Errorf("want %q, but the verdict is %v, and the text:\n%s", c.line, s.verdict(), &text)
		}
	}
}
