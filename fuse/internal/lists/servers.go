package lists

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/pfs/pfs/internal/wire"
)

// serversPrefix is followed by the id after which a page of servers begins.
const serversPrefix = "system.pfs.servers."

// A serverRecord is libpfs's struct pfs_server. Its strings end with a NUL.
type serverRecord struct {
	ID                     uint32
	Up, Draining           uint16
	Total, Used, Available uint64
	Addr, FailureDomain    [272]byte
	Reserved               [192]byte
}

// ServersAfter returns the id that an extended attribute with a page of servers names, if it is one.
func ServersAfter(xattr string) (id uint32, ok bool) {
	digits, ok := strings.CutPrefix(xattr, serversPrefix)
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 32)
	return uint32(n), err == nil
}

// ServerPage describes the servers that follow an id, as far as they fit in an extended attribute.
func ServerPage(servers []*wire.ServerStatus, after uint32) ([]byte, error) {
	var records []serverRecord
	for _, s := range servers {
		server, disk := s.GetServer(), s.GetDisk()
		if server.GetId() <= after {
			continue
		}
		r := serverRecord{ID: server.GetId(), Total: disk.GetTotal(), Used: disk.GetTotal() - disk.GetFree(), Available: disk.GetAvailable()}
		if s.Up {
			r.Up = 1
		}
		if s.Draining() {
			r.Draining = 1
		}
		copy(r.Addr[:len(r.Addr)-1], server.GetAddr())
		copy(r.FailureDomain[:len(r.FailureDomain)-1], server.GetDomain())
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b serverRecord) int { return cmp.Compare(a.ID, b.ID) })
	return binary.Append(nil, binary.NativeEndian, records[:min(len(records), wire.MaxXattrValue/binary.Size(serverRecord{}))])
}
