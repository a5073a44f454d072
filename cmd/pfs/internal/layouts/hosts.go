package layouts

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// namesPools reports whether a layout may send files to other hosts than they had.
func namesPools(l layout.Layout) bool { return l.Pool != "" || wire.Spills(l) }

// warnOfFewHosts warns if the pools of a place can't keep its copies apart, or the objects of the parity.
// ofFiles is the most copies of the files that were migrated, or 0 to go by the place's own layout.
func warnOfFewHosts(cmd *cobra.Command, at locate.Place, asked layout.Layout, parity layout.Parity, ofFiles int) {
	if max(asked.Copies, asked.MinCopies) < 2 && parity.IsZero() && !namesPools(asked) {
		return
	}
	warn := func(format string, args ...any) {
		fmt.Fprintf(cmd.ErrOrStderr(), "pfs: warning: "+format+"\n", args...)
	}
	stored, unread := getLayout(cmd.Context(), at)
	l := asked.Over(stored.layout)
	copies := max(cmp.Or(ofFiles, l.Copies), l.MinCopies)
	what := fmt.Sprintf("%d copies", copies)
	if !parity.IsZero() {
		copies, what, l.Spill = parity.Objects(), fmt.Sprintf("the %d objects of parity %v", parity.Objects(), parity), ""
	}
	if copies < 2 {
		return
	}
	var status *wire.StatusReply
	var err error
	if at.Mounted { // whatever key there may be
		status, err = at.StatusOfMount()
	} else {
		status, err = locate.CallMeta(cmd.Context(), at.Cluster, wire.Status, &wire.Empty{})
	}
	if err == nil && status.HasPools() && asked.Pool == "" {
		err = unread
	}
	if err != nil {
		warn("can't tell whether there are hosts enough for %s: %s", what, output.Plain(err.Error()))
		return
	}
	for _, pool := range poolsOf(l, status) {
		where := "the cluster"
		if status.HasPools() {
			where = "pool " + string(pool)
		}
		if hosts := status.OfPools(pool).Hosts(); hosts < copies {
			warn("%s has %s for %s, so some share a host and fail with it: start an I/O server on another", where, output.Count(hosts, "host"), what)
		}
	}
}

// poolsOf returns the pool that a layout names or implies, and then any that it spills to.
func poolsOf(l layout.Layout, status *wire.StatusReply) []layout.Pool {
	if l.Pool == "" && len(l.Servers) > 0 {
		l.Pool = status.Server(uint32(l.Servers[0])).GetServer().InPool()
	}
	if l.Pool = cmp.Or(l.Pool, status.PoolOfUnassigned()); wire.Spills(l) {
		return []layout.Pool{l.Pool, l.Spill}
	}
	return []layout.Pool{l.Pool}
}
