package status

import (
	"fmt"
	"slices"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A pool is one that has servers, or still has data.
type pool struct {
	Name    layout.Pool `json:"name"`
	Servers []uint32    `json:"server_ids"`
	Space   space       `json:"space"`
	// TakesUnassigned is set for the pool of the files whose layouts name none.
	TakesUnassigned bool   `json:"takes_unassigned"`
	Groups          uint32 `json:"groups"`
	// Outside counts the groups with a copy in another pool, and Stranded those of them for which this one has no place.
	Outside  uint32 `json:"outside_groups"`
	Stranded uint32 `json:"stranded_groups"`

	// open says that some server is not being drained, and onlyRetained that only the trash or snapshots have data here.
	open, onlyRetained bool
}

type pools []pool

func poolsOf(reply *wire.StatusReply) (list pools) {
	for _, p := range reply.Pools {
		own, ids := reply.OfPools(p.Pool()), []uint32{}
		for _, s := range own.Servers {
			ids = append(ids, s.Server.GetId())
		}
		open := slices.ContainsFunc(own.Servers, func(s *wire.ServerStatus) bool { return !s.Draining() })
		list = append(list, pool{p.Pool(), ids, spaceOf(own.Space()), p.TakesUnassigned, p.Groups, p.Outside, p.Stranded, open, p.OnlyRetained})
	}
	return list
}

// shown reports whether the tables have anything to say of pools.
func (list pools) shown() bool {
	return slices.ContainsFunc(list, func(p pool) bool { return p.Name != layout.DefaultPool })
}

// column returns the heading of the servers' pools, if those are shown.
func (list pools) column() []output.Column {
	if !list.shown() {
		return nil
	}
	return []output.Column{output.Left("POOL")}
}

// cell returns what a row has in that column.
func (list pools) cell(name layout.Pool) []string {
	if !list.shown() {
		return nil
	}
	return []string{string(name)}
}

func (list pools) addRows(summary output.Table) {
	if !list.shown() {
		return
	}
	for _, p := range list {
		text := p.Space.summary() + ", on " + output.Count(len(p.Servers), "server")
		if len(p.Servers) == 0 {
			text = "no server"
		}
		if p.TakesUnassigned && p.Name != layout.DefaultPool {
			text += "; takes the files that name no pool"
		}
		if p.Outside > 0 {
			text += "; " + p.some(p.Outside) + " with a copy outside it"
		}
		summary.Row("Pool "+string(p.Name), text)
	}
}

func (p pool) some(n uint32) string {
	return fmt.Sprintf("%d of %s", n, output.Count(p.Groups, "group"))
}

func (list pools) warnings() (warnings remarks) {
	for _, p := range list {
		warnings.add(p.Stranded > 0 && p.onlyRetained,
			"pool %s has no I/O server, so what the trash or snapshots keep of it stays on others: start one with --pool %[1]s, or let those expire", p.Name)
		warnings.add(p.Stranded > 0 && !p.open && !p.onlyRetained,
			"pool %s has no I/O server, so its data stays on others: start one with --pool %[1]s, or give its files another pool with pfs migrate", p.Name)
		warnings.add(p.Stranded > 0 && p.open,
			"copies have nowhere to go in %s of pool %s, and stay on servers that have left it: start an I/O server with --pool %[2]s, or make room there", p.some(p.Stranded), p.Name)
	}
	return warnings
}
