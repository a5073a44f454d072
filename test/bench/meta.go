package main

import (
	"context"
	"runtime/debug"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// metaSection shows what one request costs the metadata server, when each caller works in a
// folder of its own. The longest of the serial stages bounds the rate on any number of cores.
func metaSection(t *trial) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // or so small a heap is collected all the time
	var figures samples
	for range t.rounds {
		t.apart(func(t *trial) { metaRound(startWatchedSite(t), &figures) })
	}
	rows := table{{
		"Request", "Rate, /s", "CPU, µs", "Lock held, µs", "CPU under the lock", "Into the store", "Into the cache", "Ceiling, /s",
		"Commits for 100", "Context switches", "Allocations",
	}}
	for _, name := range []string{"create", "commit", "lookup", "unlink"} {
		of := func(cost string) float64 { return figures.median(name + cost) }
		rows.add(name, whole(of(perSecond)), ratio(1e6*of(cpuSeconds)), ratio(1e6*of(lockSeconds)),
			percent(of(lockShare)), percent(of(storeShare)), percent(of(cacheShare)),
			whole(1/(of(cpuSeconds)*max(of(lockShare), of(storeShare), of(cacheShare)))), whole(100*of(commits)), ratio(of(switches)), whole(of(allocations)))
	}
	t.print(english.Sprintf("The metadata server, with %d requests in flight", t.inFlight), rows)
}

// A folderCaller makes one request at a time, in a session and a folder of its own.
type folderCaller struct {
	t       *trial
	pool    *rpc.Pool
	session uint64
	number  uint64
	dir     uint64
	inos    []uint64 // of its files
}

func (c *folderCaller) next() *wire.Caller {
	c.number++
	return &wire.Caller{Session: c.session, Number: c.number}
}

func (c *folderCaller) name(file int) *wire.Name {
	return &wire.Name{Dir: c.dir, Name: []byte(fileName(file))}
}

func ask[Q, R proto.Message](c *folderCaller, method wire.Method[Q, R], req Q) R {
	reply, err := rpc.Call(context.Background(), c.pool, method, req)
	c.t.check(err)
	return reply
}

func metaRound(s watchedSite, figures *samples) {
	const maxFiles = 500_000
	t, content := s.t, content(0, 1024)
	pool := s.metaPool(2 * t.inFlight)
	defer pool.Close()
	maker, all := s.dial(), make([]*folderCaller, t.inFlight)
	for i := range all {
		t.check(maker.Mkdir(t.ctx, fileName(i), 0o755))
		info, err := maker.Stat(t.ctx, fileName(i))
		t.check(err)
		all[i] = &folderCaller{t: t, pool: pool, dir: info.Sys().(*syscall.Stat_t).Ino}
	}
	s.hangUp(maker)
	for _, c := range all {
		var hangUp func()
		c.session, hangUp = s.openSession(pool)
		defer hangUp()
	}
	each := func(name string, files func(*folderCaller) int, request func(c *folderCaller, file int)) {
		s.profile(figures, name, func() {
			s.measure(figures, name, func() float64 {
				return sum(t.together(len(all), func(i int) int { return t.repeat(files(all[i]), func(file int) { request(all[i], file) }) }))
			})
		})
	}
	made := func(c *folderCaller) int { return len(c.inos) }
	each("create", func(*folderCaller) int { return max(1, maxFiles/len(all)) }, func(c *folderCaller, file int) {
		reply := ask(c, wire.Create, &wire.CreateRequest{Caller: c.next(), Name: c.name(file), Mode: syscall.S_IFREG | 0o644})
		c.inos = append(c.inos, reply.Subject.Inode.Ino)
	})
	each("lookup", made, func(c *folderCaller, file int) {
		ask(c, wire.Lookup, &wire.LookupRequest{Caller: &wire.Caller{Session: c.session}, Name: c.name(file)})
	})
	each("commit", made, func(c *folderCaller, file int) {
		ask(c, wire.Commit, &wire.CommitRequest{Caller: c.next(), Ino: c.inos[file], Change: &wire.AttrChange{Size: new(int64(len(content)))}, Data: content})
	})
	each("unlink", made, func(c *folderCaller, file int) {
		ask(c, wire.Remove, &wire.RemoveRequest{Caller: c.next(), Name: c.name(file)})
	})
}
