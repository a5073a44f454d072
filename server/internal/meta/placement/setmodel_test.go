package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

var twoPlusOne = layout.Parity{Data: 2, Redundant: 1}

// A restingFile is one that has parity 2+1 or two copies, on a site of four servers.
type restingFile struct {
	*site
	groups []uint32
	// needs is how many of its objects it takes to read it.
	needs int
	// stored has the copies of those that are whole on some disk, and outside its quarantine.
	stored map[storedCopy]bool
	// damaged has the groups in which an audit has missed its object.
	damaged map[uint32]bool
	// spare is how many more disks it stands to survive the loss of.
	spare int

	away  map[uint32]*wire.BeatRequest
	trace []string
}

type storedCopy struct{ server, group uint32 }

func (f *restingFile) failf(format string, args ...any) {
	f.t.Fatalf("%s\nafter: %s\ngroups %v of %v, stored %v", fmt.Sprintf(format, args...), strings.Join(f.trace, ", "), f.groups, f.Groups(), f.stored)
}

// readable reports whether the members that run have enough of the file, without one of them.
func (f *restingFile) readable(without uint32) bool {
	found := 0
	for _, id := range f.groups {
		g := f.Group(id)
		if g.Salvager == 0 && slices.ContainsFunc(g.Members, func(m uint32) bool { return m != without && f.running[m] != nil && f.stored[storedCopy{m, id}] }) {
			found++
		}
	}
	return found >= f.needs
}

// convert gives the file the other form, on the terms of package convert.
func (f *restingFile) convert() {
	var groups []uint32
	var err error
	needs, wanted := twoPlusOne.Data, twoPlusOne.Redundant
	if f.needs == needs {
		needs, wanted = 1, max(0, min(wanted, f.Tolerance(f.groups, f.now)))
		_, groups, err = f.Place(layout.Layout{Copies: 2, StripeCount: 1}, 1, f.now)
	} else {
		groups, err = f.PlaceSet(layout.DefaultPool, twoPlusOne, 1, f.now)
	}
	if f.Commit(); err != nil || f.groups != nil && !f.readable(0) || f.Tolerance(groups, f.now) < wanted {
		return
	}
	stored := map[storedCopy]bool{}
	for _, id := range groups {
		for _, m := range f.Group(id).Members {
			if f.running[m] == nil {
				return // the write waits until that one is dropped
			}
			stored[storedCopy{m, id}] = true
		}
	}
	f.groups, f.needs, f.stored, f.damaged, f.spare = groups, needs, stored, map[uint32]bool{}, wanted
}

// tick lets a second pass, in which the servers do with their copies what the map says.
func (f *restingFile) tick() (changed bool) {
	before := f.Groups()
	changed = f.second()
	for _, was := range before {
		if was.Set != nil {
			checkSetStep(f.t, f.site, was, strings.Join(f.trace, ", "))
		}
		if !slices.Contains(f.groups, was.Id) {
			continue
		}
		primary := storedCopy{was.Primary(), was.Id}
		if len(was.Joiners) > 0 && f.running[was.Joiners[0].Server] != nil && f.running[primary.server] != nil {
			if joiner := (storedCopy{was.Joiners[0].Server, was.Id}); f.stored[primary] || f.stored[joiner] {
				f.stored[primary], f.stored[joiner] = true, true
			}
		}
		for _, id := range was.Leavers {
			if f.running[id] != nil {
				delete(f.stored, storedCopy{id, was.Id})
			}
		}
	}
	if f.settled() && f.Tolerance(f.groups, f.now) > 0 {
		f.spare = 1
		for id := range f.running {
			if len(f.away) == 0 && !f.readable(id) {
				f.failf("the file is said to survive a server, and needs server %d", id)
			}
		}
	}
	return changed
}

// settled reports whether status would take the file to have all its objects.
func (f *restingFile) settled() bool {
	return len(f.damaged) == 0 && !slices.ContainsFunc(f.groups, func(id uint32) bool { return f.Group(id).Audit != nil })
}

// repair salvages, audits and rebuilds. Only what an audit has found is rebuilt.
func (f *restingFile) repair() {
	for _, g := range f.Groups() {
		if g.Salvager != 0 && f.running[g.Salvager] != nil {
			f.must(f.Report(&wire.MemberRequest{Group: g.Id, Epoch: g.Epoch, Server: g.Salvager, Salvaged: true}, f.now))
		}
		if g.Salvager != 0 || f.running[g.Primary()] == nil {
			continue
		}
		own := storedCopy{g.Primary(), g.Id}
		if g.Audit != nil && slices.Contains(f.groups, g.Id) {
			f.damaged[g.Id] = true
		}
		if f.EndAudit(g.Id, g.Losses); f.damaged[g.Id] && (f.stored[own] || g.Set != nil && f.readable(0)) {
			f.stored[own] = true
			delete(f.damaged, g.Id)
		}
	}
	f.Commit()
}

// recover starts all servers, adds any that the parity lacks, and checks what has become of the file.
func (f *restingFile) recover() {
	spare, objects := f.spare, map[uint32]bool{}
	for c := range f.stored {
		objects[c.group] = true
	}
	maps.Copy(f.running, f.away)
	for clear(f.away); f.Active() < twoPlusOne.Objects(); {
		f.start(f.newFolder(), f.newFolder(), 0)
	}
	for calm, total := 0, 0; calm < 3; total++ {
		version := f.State().MapVersion
		if f.repair(); f.tick() || f.State().MapVersion != version {
			calm = 0
		}
		if calm++; total > 200 {
			f.failf("the map keeps changing")
		}
	}
	switch {
	case f.Sets(f.now).GetDegraded() > 0 || slices.ContainsFunc(f.Groups(), func(g *wire.Group) bool { return len(g.Holders()) != int(g.Copies) }):
		f.failf("some group has not come to rest")
	case f.readable(0) != f.settled():
		f.failf("the file reads: %v, and status is content: %v", f.readable(0), f.settled())
	case !f.readable(0) && (spare >= 0 || len(objects) >= f.needs):
		f.failf("the file is lost, though it had %d disks to spare and %d objects were left", spare, len(objects))
	}
}

func restingEvents() map[string]func(*restingFile) {
	events := map[string]func(*restingFile){
		"convert":                    (*restingFile).convert,
		"repair":                     (*restingFile).repair,
		"silent servers are overdue": func(f *restingFile) { f.now = f.now.Add(2 * time.Minute) },
	}
	// The file is on both of these to begin with.
	for _, id := range []uint32{1, 2} {
		events[fmt.Sprint("stop or start ", id)] = func(f *restingFile) {
			from, to := f.running, f.away
			if f.away[id] != nil {
				from, to = to, from
			}
			if from[id] != nil {
				to[id] = from[id]
				delete(from, id)
			}
		}
		events[fmt.Sprint("drain ", id)] = func(f *restingFile) { _ = f.Admin().Drain(&wire.DrainRequest{Server: id}) } // it may be refused
		events[fmt.Sprint("lose and remove ", id)] = func(f *restingFile) {
			if f.Server(id).Removed() {
				return
			}
			delete(f.running, id)
			delete(f.away, id)
			maps.DeleteFunc(f.stored, func(c storedCopy, _ bool) bool { return c.server == id })
			f.spare--
			f.Admin().Remove(id, f.now)
		}
	}
	return events
}

// newRestingFile places the file while there are too few servers for it to avoid the first two.
func newRestingFile(t *testing.T, parity bool) *restingFile {
	f := &restingFile{site: newSite(t, ""), needs: 1, away: map[uint32]*wire.BeatRequest{}}
	f.GroupsPerHome = 1
	grow := func(servers int) {
		for f.Active() < servers {
			f.start(f.newFolder(), f.newFolder(), 0)
		}
	}
	if grow(2); parity {
		grow(3)
		f.convert()
	} else {
		_, groups, err := f.Place(layout.Layout{Copies: 2, StripeCount: 1}, 1, f.now)
		f.must(err)
		f.groups, f.spare = groups, 1
		f.stored, f.damaged = map[storedCopy]bool{{1, groups[0]}: true, {2, groups[0]}: true}, map[uint32]bool{}
	}
	grow(4)
	return f
}

// The file must outlive as many lost disks as it stands to survive, whenever it is converted, and status must tell if it has not.
func TestEveryOrderOfEventsForAFileAtRest(t *testing.T) {
	events := restingEvents()
	var explore func(parity bool, order []string)
	explore = func(parity bool, order []string) {
		if len(order) < *depth {
			for name := range events {
				explore(parity, append(slices.Clip(order), name))
			}
			return
		}
		f := newRestingFile(t, parity)
		f.trace = []string{fmt.Sprint("with parity: ", parity)}
		for _, name := range order {
			f.trace = append(f.trace, name)
			events[name](f)
			f.Commit()
			f.tick()
			f.tick()
		}
		f.recover()
	}
	explore(true, nil)
	explore(false, nil)
}

// checkSetStep checks that no copy is told to leave unless its group has been served with it since.
func checkSetStep(t *testing.T, s *site, was *wire.Group, trace string) {
	g := s.Group(was.Id)
	for _, id := range was.Members {
		if !slices.Contains(g.Members, id) && !slices.Contains(g.Leavers, id) && g.FormerOf(id) == nil && !s.Server(id).Removed() {
			t.Fatalf("after %s the copy on server %d is forgotten: {%v} became {%v}", trace, id, was, g)
		}
	}
	for _, id := range was.Absent {
		if slices.Contains(g.Leavers, id) && was.FormerOf(id) != nil {
			t.Fatalf("after %s an old copy leaves unasked: {%v} became {%v}", trace, was, g)
		}
	}
	caughtUp := func(id uint32) bool { return slices.Contains(was.Members, id) || was.Joiner(id) != nil }
	if len(was.Members) > 0 && len(g.Members) > 0 && !caughtUp(g.Primary()) && g.Losses == was.Losses {
		t.Fatalf("after %s an empty server leads with no audit: {%v} became {%v}", trace, was, g)
	}
}
