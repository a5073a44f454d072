package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// maxLogLag is how far the metadata's log may be behind before that is worth a warning.
const maxLogLag = 15 * time.Second

// The stores of the metadata.
const (
	embedded   = "embedded"
	postgreSQL = "postgresql"
)

// A protection says how safe the metadata is, and with it the inline files.
type protection struct {
	Store string `json:"store"`
	// Copies is absent for PostgreSQL, whose copies pfs can't see.
	Copies      int     `json:"copies,omitempty"`
	InlineFiles *uint64 `json:"inline_files,omitempty"`
	DiskFull    bool    `json:"disk_full"`
	// LogServers hold a backup and the log that continues it.
	LogServers []uint32 `json:"log_servers,omitempty"`
	// AtRisk is the age of the oldest change that only the metadata server's disk has.
	AtRisk *float64 `json:"at_risk_seconds,omitempty"`
	// LogOnSameDisk is set if all log servers would be lost with that disk.
	LogOnSameDisk bool `json:"log_on_same_disk,omitempty"`

	unused bool
}

// protectionOf returns nil for a metadata server that is too old to say.
func protectionOf(reply *wire.StatusReply) *protection {
	if reply.DamagedFiles == nil {
		return nil
	}
	p := &protection{Store: embedded, Copies: 1, InlineFiles: reply.InlineFiles, DiskFull: reply.DiskFull}
	if reply.InDatabase {
		p.Store, p.Copies = postgreSQL, 0
	}
	if log := reply.MetadataLog; log != nil {
		p.LogServers, p.AtRisk, p.unused = log.Keepers, new(time.Duration(log.AtRisk).Seconds()), log.Unused
		p.LogOnSameDisk = len(log.Keepers) > 0 && !slices.ContainsFunc(reply.Servers, func(s *wire.ServerStatus) bool {
			return slices.Contains(log.Keepers, s.Server.GetId()) && s.Disk.GetId() != reply.Disk.GetId()
		})
	}
	return p
}

// lag is 0 if it is not known.
func (p *protection) lag() time.Duration {
	if p == nil || p.AtRisk == nil || p.unused {
		return 0
	}
	return time.Duration(*p.AtRisk * float64(time.Second))
}

func (p *protection) addRows(t table) {
	if p == nil {
		return
	}
	inline := "being counted"
	if p.InlineFiles != nil {
		inline = count(*p.InlineFiles, "file")
	}
	if p.Store == postgreSQL {
		t.row("Metadata", "in PostgreSQL: its copies, and what a lost disk costs, are the database's job")
		t.row("Inline", inline+", with as many copies as the database keeps")
		return
	}
	copies := "1 copy"
	if len(p.LogServers) > 0 {
		copies += ", and a backup with its log on " + nameServers(p.LogServers)
	}
	t.row("Metadata", copies)
	t.row("Inline", inline+", in the metadata's 1 copy, whatever their layout")
	t.row("At risk", "losing the metadata's disk now would cost "+p.cost())
}

func (p *protection) cost() string {
	switch lag := p.lag(); {
	case p.unused:
		return "nothing"
	case p.AtRisk == nil:
		return "the changes since the last backup"
	case p.LogOnSameDisk:
		return "all that has no backup elsewhere, since the log is on the same disk"
	case lag == 0:
		return "nothing"
	default:
		return fmt.Sprintf("the changes of the last %v", max(lag.Round(time.Second), time.Second))
	}
}

// nameServers returns "I/O server 1", "I/O servers 1, 2" and the like.
func nameServers(ids []uint32) string {
	if len(ids) == 1 {
		return "I/O server " + listIDs(ids)
	}
	return "I/O servers " + listIDs(ids)
}
