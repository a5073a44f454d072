package handler

import (
	"context"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
	"github.com/pfs/pfs/server/internal/object/sweeper"
)

// listPage bounds the entries of one reply.
const listPage = 4096

// quarantineHandler serves the requests about a quarantine. They need the cluster key, and no
// role in a group, since an entry stays after the server has left its group.
type quarantineHandler struct {
	entries *quarantine.Area
	log     *zap.Logger
}

func (h quarantineHandler) route(server *rpc.Server) {
	rpc.Handle(server, wire.ListQuarantine, h.list)
	rpc.HandlePayload(server, wire.ReadQuarantine, h.read)
	rpc.Handle(server, wire.PurgeQuarantine, h.purge)
}

func versionOf(k *wire.QuarantineKey) quarantine.Version {
	return quarantine.Version{Group: k.GetGroup(), Name: format.Name{Ino: k.GetIno(), Index: k.GetIndex()}, Number: k.GetNumber()}
}

func (h quarantineHandler) list(_ context.Context, req *wire.QuarantineListRequest) (*wire.QuarantineList, error) {
	page, err := h.entries.List(versionOf(req.After), listPage)
	reply := &wire.QuarantineList{Last: len(page) < listPage}
	for _, q := range page {
		entry := &wire.QuarantineEntry{
			Key:   &wire.QuarantineKey{Group: q.Group, Ino: q.Ino, Index: q.Index, Number: q.Number},
			Bytes: q.Bytes, Length: q.Length,
		}
		if !q.Headerless {
			entry.Generation = &q.Generation
		}
		reply.Entries = append(reply.Entries, entry)
	}
	return reply, err
}

func (h quarantineHandler) read(_ context.Context, req *wire.QuarantineReadRequest, p *rpc.Payload) (*wire.QuarantineData, error) {
	if req.Offset < 0 || req.Offset > wire.MaxFileSize || req.Length < 0 || req.Length > wire.MaxPayload {
		return nil, wire.Errorf(syscall.EINVAL, "can't read %d bytes at offset %d of a quarantined object", req.Length, req.Offset)
	}
	r, err := h.entries.Open(versionOf(req.Key))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	reply := &wire.QuarantineData{Start: max(req.Offset, r.NextData(req.Offset))}
	out, err := p.Buffer(int(max(0, req.Offset+req.Length-reply.Start)))
	if err != nil {
		return nil, err
	}
	var n int
	if n, reply.Unproven, err = r.Read(reply.Start, out); err != nil {
		return nil, err
	}
	p.Append(out[:n])
	return reply, nil
}

func (h quarantineHandler) purge(_ context.Context, req *wire.QuarantinePurgeRequest) (*wire.Empty, error) {
	versions := make([]quarantine.Version, len(req.Keys))
	for i, key := range req.Keys {
		versions[i] = versionOf(key)
	}
	return &wire.Empty{}, sweeper.Purge(h.entries, h.log, versions, "an admin asked for it")
}
