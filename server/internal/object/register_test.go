package object

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

func TestStartWaitsForTheMetadataServer(t *testing.T) {
	r := newRig(t)
	r.config.Replace, r.config.Domain = serverID, "rack1"
	r.state.refusal = wire.Failf(wire.CodeUnavailable, "starting")
	r.startMeta("ours")
	started := make(chan error)
	go func() { started <- r.start() }()
	r.await("three attempts", func(m *metaState) bool { return len(m.requests) >= 3 })
	r.script(func(m *metaState) { m.refusal = nil })
	must(t, <-started)
	if n := r.logs.FilterMessageSnippet("waiting").Len(); n != 1 {
		t.Fatalf("logged %d times that it waits", n)
	}
	label := r.config.Folder.Label()
	if label.Cluster != "ours" || label.Server != serverID || label.Epoch != 5 || r.server.id != serverID {
		t.Fatalf("label %+v", label)
	}
	must(t, r.server.Close())
	r.script(func(m *metaState) {
		if req := m.requests[0]; req.Replace != serverID || req.Server.Folder != label.ID || req.Server.Domain != "rack1" || req.Disk.GetTotal() == 0 || !m.left {
			t.Errorf("registered with %v; took leave: %v", req, m.left)
		}
	})
}

func TestStartEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, newRig(t).config, listen(t)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestRefusedStart(t *testing.T) {
	for want, spoil := range map[string]func(*rig){
		"mount its disk": func(r *rig) {
			r.script(func(m *metaState) { m.refusal = wire.Failf(wire.CodeRefused, "mount its disk") })
		},
		"key":               func(r *rig) { r.config.Key = auth.Generate() },
		"another cluster":   func(r *rig) { r.startMeta("theirs") },
		"older namespace":   func(r *rig) { r.script(func(m *metaState) { m.epoch-- }) },
		"only an empty one": func(r *rig) { r.config.Replace = serverID + 1 },
	} {
		t.Run(want, func(t *testing.T) {
			r := running(t)
			must(t, r.server.Close())
			label := r.config.Folder.Label()
			spoil(r)
			if err := r.start(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("error %v", err)
			}
			if r.config.Folder.Label() != label {
				t.Fatal("the label changed")
			}
		})
	}
}

func TestServesThroughAMetadataRestart(t *testing.T) {
	r := running(t)
	r.stopMeta()
	must(t, r.write(access(1, 0), object(1), "meanwhile"))
	r.script(func(m *metaState) { m.epoch++ })
	r.startMeta("ours")
	r.await("the new epoch", func(*metaState) bool { return r.config.Folder.Label().Epoch == 6 })
	r.want(object(1), "meanwhile")
}

func TestDamagedMapIsNotReported(t *testing.T) {
	r := running(t)
	must(t, r.server.Close())
	name := r.config.Folder.Path() + "/map"
	stored, err := os.ReadFile(name)
	must(t, err)
	for _, damaged := range []bool{false, true} {
		if damaged {
			version := bytes.Index(stored, []byte{1 << 3, 1})
			stored[version+1] ^= 64
			must(t, os.WriteFile(name, stored, 0o600))
		}
		r.script(func(m *metaState) { m.requests = nil })
		must(t, r.start())
		must(t, r.server.Close())
		r.script(func(m *metaState) {
			if known := m.requests[0].Known; damaged && known != nil || !damaged && !proto.Equal(known, m.clusterMap()) {
				t.Errorf("damaged is %v, and the server knows the map %v", damaged, known)
			}
		})
	}
}

func deletion(ino uint64) *wire.PendingOp {
	return &wire.PendingOp{Ino: ino, Delete: true, Objects: []*wire.Object{object(ino)}}
}

func TestPendingOperations(t *testing.T) {
	t.Parallel()
	r := running(t)
	cut := &wire.Object{Ino: 1, Group: 1, Generation: 1, Cuts: []*wire.Cut{{Generation: 1, Size: 3}}}
	ops := []*wire.PendingOp{{Ino: 1, Objects: []*wire.Object{cut}}}
	must(t, r.write(access(1, 0), object(1), "shortened"))
	for ino := uint64(2); ino < 1000; ino++ {
		must(t, r.write(access(1, 0), object(ino), "deleted"))
		ops = append(ops, deletion(ino))
	}
	r.script(func(m *metaState) { m.pending = ops })
	r.await("the pending operations", func(m *metaState) bool { return len(m.pending) == 0 })
	r.want(&wire.Object{Ino: 1, Group: 1, Generation: 1}, "sho")
	if names, err := os.ReadDir(r.config.Folder.Path() + "/objects/1"); err != nil || len(names) != 2 {
		t.Fatalf("%d files are left, error %v", len(names), err)
	}
}

func TestNoPendingOperationsFromStrangers(t *testing.T) {
	t.Parallel()
	for cluster, epoch := range map[string]uint64{"ours": 4, "theirs": 9} {
		t.Run(cluster, func(t *testing.T) {
			r := running(t)
			must(t, r.write(access(1, 0), object(1), "precious"))
			r.stopMeta()
			r.script(func(m *metaState) { m.epoch, m.pending = epoch, []*wire.PendingOp{deletion(1)} })
			r.startMeta(cluster)
			r.await("the refusal", func(*metaState) bool {
				for _, entry := range r.logs.All() {
					if text, _ := entry.ContextMap()["error"].(string); strings.Contains(text, "cluster") || strings.Contains(text, "older") {
						return true
					}
				}
				return false
			})
			r.want(object(1), "precious")
		})
	}
}
