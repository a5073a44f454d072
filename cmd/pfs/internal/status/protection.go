package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// maxLogLag is how far the metadata's log may be behind before that is worth a warning.
const maxLogLag = 15 * time.Second

// wantedLogServers is how many I/O servers the metadata server sends its log to.
const wantedLogServers = 2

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
	// ManualBackup is when pfs backup last began one that it finished.
	ManualBackup time.Time `json:"last_manual_backup,omitzero"`

	// unused is set until the first change, before which there is nothing to lose.
	unused bool
	// oneDisk is set if all I/O servers are on the metadata's disk, as in an embedded cluster.
	oneDisk bool
	hosts   int
	// databaseRisk is what the metadata server finds unsafe in PostgreSQL's settings.
	databaseRisk string
}

// protectionOf returns nil for a metadata server that is too old to say.
func protectionOf(reply *wire.StatusReply) *protection {
	if reply.DamagedFiles == nil {
		return nil
	}
	p := &protection{Store: embedded, Copies: 1, InlineFiles: reply.InlineFiles, DiskFull: reply.DiskFull}
	if reply.ManualBackupTime != 0 {
		p.ManualBackup = time.Unix(0, reply.ManualBackupTime).UTC().Truncate(time.Second)
	}
	if reply.InDatabase {
		p.Store, p.Copies, p.databaseRisk = postgreSQL, 0, output.Plain(reply.DatabaseRisk)
	}
	if log := reply.MetadataLog; log != nil {
		p.LogServers, p.AtRisk, p.unused = log.Keepers, new(time.Duration(log.AtRisk).Seconds()), log.Unused
		elsewhere := func(id uint32) bool { return !reply.OnMetaDisk(id) }
		p.LogOnSameDisk = len(log.Keepers) > 0 && !slices.ContainsFunc(log.Keepers, elsewhere)
		p.oneDisk = len(reply.Servers) > 0 && !slices.ContainsFunc(reply.Servers, func(s *wire.ServerStatus) bool { return elsewhere(s.Server.GetId()) })
		p.hosts = reply.Hosts()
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

// warning names the greatest risk to the metadata, or is empty if there is none.
func (p *protection) warning() string {
	switch {
	case p != nil && p.databaseRisk != "":
		return p.databaseRisk
	case p == nil || p.AtRisk == nil || p.unused:
		return ""
	case p.oneDisk:
		return "the whole cluster is on one disk: keep a copy of what matters on another"
	case p.LogOnSameDisk:
		return fmt.Sprintf("the metadata's log is only on the metadata's own disk, on %s: give the metadata server a disk of its own, or run pfs backup often",
			nameServers(p.LogServers))
	case p.lag() > maxLogLag:
		return fmt.Sprintf("only the metadata server's disk has the changes of the last %v: see its log for why no I/O server keeps them, or run pfs backup",
			p.lag().Round(time.Second))
	case len(p.LogServers) < wantedLogServers && p.hosts >= wantedLogServers:
		return fmt.Sprintf("the metadata's log is on %s, and should be on %d: if that lasts, see the metadata server's log",
			output.Count(len(p.LogServers), "I/O server"), wantedLogServers)
	}
	return ""
}

func (p *protection) addRows(t output.Table) {
	if p == nil {
		return
	}
	inline := "being counted"
	if p.InlineFiles != nil {
		inline = output.Count(*p.InlineFiles, "file")
	}
	if p.Store == postgreSQL {
		t.Row("Metadata", "in PostgreSQL: its copies, and what a lost disk costs, are the database's job")
		t.Row("Inline", inline+", with as many copies as the database keeps")
		return
	}
	copies := "1 copy"
	if len(p.LogServers) > 0 {
		copies += ", and a backup with its log on " + nameServers(p.LogServers)
	}
	t.Row("Metadata", copies)
	t.Row("Inline", inline+", in the metadata's 1 copy, whatever their layout")
	t.Row("At risk", "losing the metadata's disk now would cost "+p.cost())
}

func (p *protection) cost() string {
	switch lag := p.lag(); {
	case p.unused:
		return "nothing"
	case p.AtRisk == nil:
		return "the changes since the last backup"
	case p.oneDisk && !p.ManualBackup.IsZero():
		return "everything but what pfs backup saved " + ago(p.ManualBackup)
	case p.oneDisk:
		return "everything"
	case p.LogOnSameDisk && !p.ManualBackup.IsZero():
		return "the changes since pfs backup ran " + ago(p.ManualBackup) + ", as the log is on the same disk"
	case p.LogOnSameDisk:
		return "all that has no backup elsewhere, since the log is on the same disk"
	case lag == 0:
		return "nothing"
	default:
		return fmt.Sprintf("the changes of the last %v", max(lag.Round(time.Second), time.Second))
	}
}

func ago(t time.Time) string { return strings.ToLower(units.HumanDuration(time.Since(t))) + " ago" }

// nameServers returns "I/O server 1", "I/O servers 1, 2" and the like.
func nameServers(ids []uint32) string {
	if len(ids) == 1 {
		return "I/O server " + output.IDs(ids)
	}
	return "I/O servers " + output.IDs(ids)
}
