package session

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/version"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// reclaimBatch bounds the leases or locks of one message.
	reclaimBatch = 8192
	// pollPause spaces the polls that fail, or that get the session nowhere.
	pollPause = 100 * time.Millisecond
)

// open starts a session, and returns the cluster's identity. It takes the mutex itself.
func (c *Client) open(ctx context.Context, pool *rpc.Pool, p *Predecessor) (string, error) {
	req, sent := &wire.OpenSessionRequest{Tag: c.config.Tag, Info: c.info(), Version: version.String(), LogsIntents: true}, time.Now()
	if p != nil {
		req.Succeeds, req.Generation = p.Session, p.Generation
	}
	reply, err := rpc.Call(ctx, pool, wire.OpenSession, req)
	if err != nil {
		return "", err
	}
	c.mon.Lock()
	defer c.mon.Unlock()
	if c.lastID != 0 && c.lastID < reply.Restored {
		c.config.Log.Warn("the metadata was restored from a backup: dropped all that was cached")
		c.config.Holder.Restored()
	}
	c.lastID = reply.Session
	c.current, c.base = &Session{ID: reply.Session, timeout: time.Duration(reply.Timeout)}, reply.Seq
	if c.current.Succeeded, c.current.Reclaiming = reply.Succeeded, reply.Reclaiming; !reply.Succeeded {
		c.config.Holder.Opened(reply.Session)
	}
	c.current.renew(sent)
	c.renewed.Fire()
	return reply.Cluster, nil
}

func (c *Client) info() *wire.ClientInfo {
	host, _ := os.Hostname() // only for people to read
	info := &wire.ClientInfo{Host: []byte(host), Pid: uint32(os.Getpid()), Name: []byte(cmp.Or(c.config.Name, filepath.Base(os.Args[0])))}
	if c.config.Load == nil {
		info.Uid, info.Job = new(uint32(os.Geteuid())), process.OwnJob()
	}
	return info
}

// keepAlive polls the server for recalls, which is also the heartbeat, and opens a
// new session when one is lost.
func (c *Client) keepAlive() {
	var openedAt time.Time
	for !c.mon.Stopped() {
		if c.betweenSessions() {
			// A server that ends each session at once must not be flooded.
			time.Sleep(time.Until(openedAt.Add(pollPause)))
			openedAt = time.Now()
		}
		err := c.poll()
		switch {
		case c.mon.Stopped():
		case err != nil && c.contact.Begin(err):
			c.config.Log.Warn("lost contact with the metadata server", zap.Error(err))
		case err != nil:
			time.Sleep(pollPause)
		case c.contact.End():
			c.config.Log.Info("in contact with the metadata server again")
		}
	}
}

func (c *Client) betweenSessions() bool {
	c.mon.Lock()
	defer c.mon.Unlock()
	return c.current == nil
}

func (c *Client) poll() (err error) {
	c.mon.Lock()
	defer c.mon.Unlock()
	s := c.current
	if s == nil {
		c.mon.Unlocked(func() { _, err = c.open(c.mon.Life(), c.polls, nil) })
		return err
	}
	var reply *wire.PollReply
	req, sent := &wire.PollRequest{Session: s.ID, Received: s.received, AtimesMark: s.atimesMark, Tally: c.config.Counters()}, time.Now()
	if c.config.Unreachable != nil {
		req.Unreachable = c.config.Unreachable()
	}
	c.mon.Unlocked(func() {
		if c.config.Load != nil {
			req.Load = c.config.Load()
		}
		reply, err = rpc.Call(c.mon.Life(), c.polls, wire.Poll, req)
	})
	switch {
	case wire.CodeOf(err) == wire.CodeSessionLost:
		c.Lose(s)
		return nil
	case err != nil || c.current != s:
		return err
	case reply.Reclaim != 0:
		if reply.Reclaim == c.base && s.restarts > 0 {
			// The last reclaim has not satisfied the server.
			defer c.mon.Unlocked(func() { time.Sleep(pollPause) })
		}
		return c.reclaim(s, reply.Reclaim)
	}
	s.renew(sent)
	s.leaseShare, s.cutOff = int(reply.LeaseShare), reply.CutOff
	c.renewed.Fire()
	if s.atimesMark = reply.AtimesMark; len(reply.Atimes) > 0 {
		c.config.Holder.Read(reply.Atimes)
	}
	for _, recall := range reply.Recalls {
		s.received = max(s.received, recall.Seq)
		c.mon.Background(func() { c.config.Holder.Recall(s, recall) })
	}
	return nil
}

// reclaim tells a server in its grace period what the session holds.
func (c *Client) reclaim(s *Session, base uint64) (err error) {
	c.base = base
	s.restarts++
	held, locked, waits := c.config.Holder.Reclaim()
	var parts []*wire.ReclaimRequest
	for part := range slices.Chunk(held, reclaimBatch) {
		parts = append(parts, &wire.ReclaimRequest{Leases: part})
	}
	for part := range slices.Chunk(locked, reclaimBatch) {
		parts = append(parts, &wire.ReclaimRequest{Locks: part})
	}
	for part := range slices.Chunk(waits, reclaimBatch) {
		parts = append(parts, &wire.ReclaimRequest{Waits: part})
	}
	for _, part := range append(parts, &wire.ReclaimRequest{Last: true}) {
		part.Session, part.Reclaim = s.ID, base
		if c.mon.Unlocked(func() { _, err = rpc.Call(c.mon.Life(), c.polls, wire.Reclaim, part) }); err != nil {
			return err
		}
	}
	return nil
}
