package top

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/wire"
)

// causes say who is behind the clients' load. Each list has the busiest first.
type causes struct {
	Users     []userLoad    `json:"users"`
	Jobs      []jobLoad     `json:"jobs"`
	Processes []processLoad `json:"processes"`
}

// An account has no uid if the user is not known.
type account struct {
	UID  *uint32 `json:"uid,omitempty"`
	User string  `json:"user,omitempty"`
}

type userLoad struct {
	account
	rates
}

type jobLoad struct {
	Job uint32 `json:"job"`
	account
	rates
}

// A processLoad without a pid stands for the processes that their mount has not named.
type processLoad struct {
	Session uint64 `json:"session"`
	Host    string `json:"host"`
	PID     uint32 `json:"pid,omitempty"`
	Name    string `json:"name,omitempty"`
	Job     uint32 `json:"job,omitempty"`
	account
	rates
}

// A cause is a process. With fewer fields set it is a job or a user.
type cause struct {
	session       uint64
	uid, job, pid uint32
}

// A mountLog adds up the reports that one mount has sent since the last sample.
type mountLog struct {
	latest *wire.Load
	span   time.Duration
	rows   map[cause]*wire.LoadRow
}

func (m *mountLog) add(session uint64, report *wire.Load) {
	if m.rows == nil {
		m.rows = map[cause]*wire.LoadRow{}
	}
	m.latest = report
	m.span += time.Duration(report.Span)
	for _, r := range report.Rows {
		c := cause{session, uidOr(r.Uid), r.Job, r.Pid}
		sum := cmp.Or(m.rows[c], &wire.LoadRow{})
		if len(r.Name) > 0 {
			sum.Name = r.Name
		}
		sum.Requests, sum.Spent, sum.Read, sum.Written = sum.Requests+r.Requests, sum.Spent+r.Spent, sum.Read+r.Read, sum.Written+r.Written
		m.rows[c] = sum
	}
}

func uidOr(uid *uint32) uint32 { return *cmp.Or(uid, new(load.NoUser)) }

// A collector gathers the mounts' reports. Each covers about a second, and the server keeps
// only the latest, so it has to be shown a reply about that often.
type collector struct {
	mounts map[uint64]*mountLog // by session
	names  accounts.UserNames
}

func newCollector() *collector { return &collector{names: accounts.UserNames{}} }

func (c *collector) note(reply *wire.ActivityReply) {
	mounts := map[uint64]*mountLog{}
	for _, client := range reply.Clients {
		m := c.mounts[client.Session]
		if report := client.Load; report.GetSpan() > 0 && (m == nil || m.latest.Clock != report.Clock) {
			m = cmp.Or(m, &mountLog{})
			m.add(client.Session, report)
		}
		if m != nil {
			mounts[client.Session] = m
		}
	}
	c.mounts = mounts
}

// next returns the causes since the last call. clients has the rates of the reply's clients.
func (c *collector) next(reply *wire.ActivityReply, clients []clientLoad) causes {
	c.note(reply)
	measured := map[uint64]rates{}
	for _, client := range clients {
		measured[client.Session] = client.orZero()
	}
	processes := []processLoad{}
	for _, client := range reply.Clients {
		info := client.Info
		if m := c.mounts[client.Session]; m != nil {
			processes = append(processes, c.drain(m, client)...)
		} else if r := measured[client.Session]; r.Operations > 0 {
			// A Go program is one process, and so is a mount that is too old to say more.
			uid := client.Uid
			if uid == nil && info != nil {
				uid = info.Uid
			}
			processes = append(processes, processLoad{client.Session, string(info.GetHost()), info.GetPid(), string(info.GetName()), info.GetJob(), c.accountOf(uidOr(uid)), r})
		}
	}
	return c.group(processes)
}

// drain returns a mount's processes, and empties its log.
func (c *collector) drain(m *mountLog, client *wire.ClientActivity) (list []processLoad) {
	if m.span == 0 && client.Load != nil {
		m.add(client.Session, m.latest) // no news since the last sample
	}
	for _, who := range slices.SortedFunc(maps.Keys(m.rows), compareCauses) {
		row := m.rows[who]
		r := ratesOver(m.span, &wire.Counters{Requests: row.Requests, Spent: row.Spent, Read: row.Read, Written: row.Written})
		list = append(list, processLoad{client.Session, string(client.Info.GetHost()), who.pid, string(row.Name), who.job, c.accountOf(who.uid), r})
	}
	m.span, m.rows = 0, nil
	return list
}

func compareCauses(a, b cause) int {
	return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.job, b.job), cmp.Compare(a.pid, b.pid))
}

func (c *collector) accountOf(uid uint32) account {
	if uid == load.NoUser {
		return account{}
	}
	return account{&uid, c.names.Of(uid)}
}

// group adds up the processes of each user and each job, on all hosts.
func (c *collector) group(processes []processLoad) causes {
	users, jobs := map[cause]rates{}, map[cause]rates{}
	for _, p := range processes {
		user, job := cause{uid: uidOr(p.UID)}, cause{uid: uidOr(p.UID), job: p.Job}
		if users[user] = users[user].plus(p.rates); p.Job != 0 {
			jobs[job] = jobs[job].plus(p.rates)
		}
	}
	all := causes{[]userLoad{}, []jobLoad{}, processes}
	for _, who := range slices.SortedFunc(maps.Keys(users), compareCauses) {
		all.Users = append(all.Users, userLoad{c.accountOf(who.uid), users[who]})
	}
	for _, who := range slices.SortedFunc(maps.Keys(jobs), compareCauses) {
		all.Jobs = append(all.Jobs, jobLoad{who.job, c.accountOf(who.uid), jobs[who]})
	}
	busiestFirst(all.Users)
	busiestFirst(all.Jobs)
	busiestFirst(all.Processes)
	return all
}

func (r rates) weight() float64 { return load.Weight(r.Read+r.Written, r.Operations) }

func busiestFirst[T interface{ weight() float64 }](list []T) {
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(b.weight(), a.weight()) })
}
