package sim

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// ask makes one call to the metadata server.
func ask[Q, R proto.Message](w *world, m wire.Method[Q, R], req Q) (reply R, err error) {
	w.unlocked(func() {
		// The first attempt may find a connection to an earlier process.
		if reply, err = rpc.Call(w.ctx, w.admin, m, req); err != nil && rpc.Temporary(err) {
			reply, err = rpc.Call(w.ctx, w.admin, m, req)
		}
	})
	return reply, err
}

// command makes a call as an admin would: again, until the metadata server answers it.
func command[Q, R proto.Message](w *world, m wire.Method[Q, R], req Q) (err error) {
	w.require("an answer to "+m.Name, func() bool {
		_, err = ask(w, m, req)
		return err == nil || !rpc.Temporary(err)
	})
	w.logf("pfs %s {%v}: %v", m.Name, req, err)
	return err
}

// status returns nil if the metadata server does not answer.
func (w *world) status() *wire.StatusReply {
	if status, err := ask(w, wire.Status, &wire.Empty{}); err == nil {
		return status
	}
	return nil
}

func statusOf(status *wire.StatusReply, id uint32) *wire.ServerStatus {
	if i := slices.IndexFunc(status.GetServers(), func(s *wire.ServerStatus) bool { return s.Server.Id == id }); i >= 0 {
		return status.Servers[i]
	}
	return nil
}

// swapFolder runs a fault that gives a server another folder, unless one is at it already.
func (w *world) swapFolder(r *rand.Rand, fault func(n *node, id uint32) bool) bool {
	n := pick(r, w.servers...)
	id := n.id()
	if n.swapping || id == 0 || n.replace != 0 {
		return false
	}
	n.swapping = true
	defer func() { n.swapping = false }()
	return fault(n, id)
}

// wipe ends a node's server and gives it an empty disk.
func (n *node) wipe() {
	n.kill()
	n.disk, n.replace = disktest.New(n.rand.Uint64()), 0
	n.mounts++
}

func loseAndRemove(w *world, r *rand.Rand) bool  { return w.loseDisk(r, false) }
func loseAndReplace(w *world, r *rand.Rand) bool { return w.loseDisk(r, true) }

// loseDisk often has another server stopped at the time, so that the lost disk had the only current copies.
func (w *world) loseDisk(r *rand.Rand, replace bool) bool {
	return w.swapFolder(r, func(n *node, id uint32) bool {
		other := pick(r, w.servers...)
		defer w.claim(1, n, other)()
		startOther := w.halt(r, other, true)
		w.sleep(between(r, 0, 2*time.Second))
		start := n.hold()
		w.logf("%s, which is server %d, loses its disk", n.name, id)
		n.wipe()
		defer w.copies.lose(id, nil)()
		w.noteOlderCopies(other)
		w.sleep(outage(r) / 4)
		startOther()
		if replace {
			n.replace = id
			start()
			if w.within(30*time.Second, n.serving) {
				return true
			}
			start = n.hold()
			n.wipe()
		}
		w.removeLost(id)
		start()
		return true
	})
}

func (w *world) removeLost(id uint32) {
	w.require("remove --lost to succeed", func() bool {
		_, err := ask(w, wire.RemoveServer, &wire.RemoveServerRequest{Server: id, Lost: true})
		return err == nil || errors.Is(err, syscall.ENXIO)
	})
	w.logf("pfs remove --lost %d", id)
}

func drain(w *world, r *rand.Rand) bool {
	return w.swapFolder(r, func(n *node, id uint32) bool { return w.drainAndRemove(n, id, pick(r, time.Second, 20*time.Second)) })
}

// drainAndRemove cancels the drain if it takes too long. A server that has been removed
// is not missed, so the model is told of no loss when its disk goes.
func (w *world) drainAndRemove(n *node, id uint32, limit time.Duration) bool {
	defer w.claim(1, n)()
	if command(w, wire.Drain, &wire.DrainRequest{Server: id, FewerCopies: true}) != nil {
		return false
	}
	if w.within(limit, func() bool { s := statusOf(w.status(), id); return s != nil && s.Groups == 0 }) {
		if err := command(w, wire.RemoveServer, &wire.RemoveServerRequest{Server: id}); err == nil || errors.Is(err, syscall.ENXIO) {
			n.wipe()
			delete(w.copies.current, id)
			w.counts["servers drained and removed"]++
			return true
		}
	}
	return command(w, wire.Drain, &wire.DrainRequest{Server: id, Cancel: true}) == nil
}

func rebalance(w *world, _ *rand.Rand) bool { return command(w, wire.Rebalance, &wire.Empty{}) == nil }

func maintenance(w *world, r *rand.Rand) bool {
	err := command(w, wire.Maintenance, &wire.MaintenanceRequest{On: true})
	w.sleep(outage(r))
	return errors.Join(err, command(w, wire.Maintenance, &wire.MaintenanceRequest{})) == nil
}

// fsck returns the problems that remain.
func (w *world) fsck(req *wire.FsckRequest) (problems []*wire.Problem, err error) {
	w.logf("pfs fsck {%v} begins", req)
	w.unlocked(func() {
		_, err = admin.Fsck(w.ctx, w.admin, req, func(p *wire.Problem) error {
			if w.logf("pfs fsck finds {%v}", p); p.Remains() {
				problems = append(problems, p)
			}
			return nil
		})
	})
	w.logf("pfs fsck ends: %v", err)
	return problems, err
}

func scrub(w *world, _ *rand.Rand) bool {
	_, err := w.fsck(&wire.FsckRequest{Scrub: true, Repair: true})
	return err == nil
}

func fsck(w *world, _ *rand.Rand) bool {
	_, err := w.fsck(&wire.FsckRequest{Repair: true})
	return err == nil
}
