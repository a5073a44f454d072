package meta

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
)

// rebalance starts to move groups from the fullest servers to the emptiest.
func (s *Server) rebalance(ctx context.Context, _ *wire.Empty) (*wire.RebalanceReply, error) {
	m, err := s.getMap(ctx, nil)
	if err == nil {
		err = s.run(ctx, 0, (*txn).checkCalm)
	}
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(m.Groups))
	measures, measuring := errgroup.WithContext(ctx)
	measures.SetLimit(16)
	for i, g := range m.Groups {
		measures.Go(func() (err error) {
			sizes[i], err = s.objects.Measure(measuring, m.Version, g.Id)
			return err
		})
	}
	if err := measures.Wait(); err != nil {
		return nil, err
	}
	bytes := map[uint32]int64{}
	for i, g := range m.Groups {
		bytes[g.Id] = sizes[i]
	}
	reply := &wire.RebalanceReply{}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		if err := tx.checkCalm(); err != nil {
			return err
		}
		for b := tx.newBalance(bytes); ; reply.Groups++ {
			moved := b.move()
			if moved == 0 {
				break
			}
			reply.Bytes += uint64(moved)
		}
		if reply.Groups > 0 {
			tx.publishMap()
		}
		return nil
	})
}

func (tx *txn) checkCalm() error {
	if h := tx.cluster.health(tx.now); h.Unavailable+h.Healing+h.Moving > 0 {
		return wire.Errorf(syscall.EBUSY, "data is unavailable or being moved already: wait until pfs status shows neither")
	}
	return nil
}

// A balance is how the bytes will lie once the moves so far are done.
type balance struct {
	tx      *txn
	bytes   map[uint32]int64 // by group
	held    map[uint32]int64 // by server
	servers []*ioServer
}

func (tx *txn) newBalance(bytes map[uint32]int64) *balance {
	b := &balance{tx: tx, bytes: bytes, held: map[uint32]int64{}}
	for _, server := range tx.cluster.placement().spread {
		if tx.cluster.up(server.record.Id, tx.now) && server.disk.GetTotal() > 0 {
			b.servers = append(b.servers, server)
		}
	}
	for id, g := range tx.cluster.groups {
		for _, holder := range g.Holders() {
			b.held[holder] += bytes[id]
		}
	}
	return b
}

// fill returns the share of its disk that a server would use with extra bytes more.
func (b *balance) fill(s *ioServer, extra int64) float64 {
	return float64(b.held[s.record.Id]+extra) / float64(s.disk.Total)
}

// move starts one move that evens things out, and returns its bytes, or 0 if there is none.
func (b *balance) move() int64 {
	slices.SortStableFunc(b.servers, func(x, y *ioServer) int { return cmp.Compare(b.fill(y, 0), b.fill(x, 0)) })
	for i, from := range b.servers {
		for _, to := range slices.Backward(b.servers[i+1:]) {
			g := b.best(from, to)
			if g == nil {
				continue
			}
			b.tx.redraft(g, func(d draft) { d.move(from.record.Id, to.record.Id) })
			b.held[from.record.Id] -= b.bytes[g.Id]
			b.held[to.record.Id] += b.bytes[g.Id]
			return b.bytes[g.Id]
		}
	}
	return 0
}

// best returns the group whose move leaves the fuller of two servers emptiest.
func (b *balance) best(from, to *ioServer) (best *group) {
	// A gain of less than a few percent is not worth the copying.
	c, worst := &b.tx.cluster, b.fill(from, 0)*0.97
	for _, g := range c.sortedGroups() {
		size, others := b.bytes[g.Id], without(slices.Clone(g.Members), from.record.Id)
		movable := len(others) < len(g.Members) && len(g.Holders()) == len(g.Members) && len(g.Leavers)+len(g.Shaken) == 0 &&
			!slices.Contains(others, to.record.Id) && c.neighbours(to.record.Id, others) <= c.neighbours(from.record.Id, others)
		if after := max(b.fill(from, -size), b.fill(to, size)); movable && after < worst && uint64(size) < to.disk.Available {
			best, worst = g, after
		}
	}
	return best
}
