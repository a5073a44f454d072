package commands

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
)

const folder, file = syscall.S_IFDIR, syscall.S_IFREG

type rig struct {
	*filestest.Namespace
	service *Service
	t       *testing.T
}

func newRig(t *testing.T) *rig {
	ns := filestest.New(t)
	runner := jobs.NewRunner(ns.Keyspace().Flush)
	t.Cleanup(runner.Wait)
	return &rig{ns, New(ns.Files, nil, nil, snapshots.Namespace{}, runner), t}
}

func owned(uid, gid uint32, size int64) func(*wire.Inode) {
	return func(n *wire.Inode) { n.Uid, n.Gid, n.Size = uid, gid, size }
}

func (r *rig) link(ino, dir uint64, name string) {
	r.Do(func(tx *inodes.Tx) error {
		n, err := tx.Get(ino)
		if err != nil {
			return err
		}
		p, err := tx.FindFree(&wire.Name{Dir: dir, Name: []byte(name)})
		if err == nil {
			n.Nlink++
			tx.Save(n)
			tx.Attach(p, n)
		}
		return err
	})
}

// collected is an output that is pulled as it is written.
type collected struct{ bytes.Buffer }

func (*collected) AwaitPull() error { return nil }

// counts has the apparent size, and the numbers of files, folders and unlisted folders.
type counts [4]int64

// du returns the rows by their path, with the uid after an "@" if they have one.
func (r *rig) du(v viewer, below string, options *wire.DuCommand) (map[string]counts, error) {
	v.files = r.Files
	var out collected
	c := &wire.Command{Path: []byte(below), Kind: &wire.Command_Du{Du: options}}
	if err := r.service.run(r.t.Context(), v, r.Inode(wire.RootIno), c, &out); err != nil {
		return nil, err
	}
	rows, err := admin.ReadOutput[wire.DuRow](&out)
	found := map[string]counts{}
	for _, row := range rows {
		key := string(row.Path)
		if row.Uid != nil {
			key += fmt.Sprint("@", *row.Uid)
		}
		found[key] = counts{row.Totals.Apparent, row.Totals.Files, row.Totals.Folders, row.Totals.Unlisted}
	}
	expect.Equal(r.t, "the number of different rows", len(found), len(rows))
	return found, err
}

func TestDuAgreesWithAModel(t *testing.T) {
	random, r := rand.New(rand.NewPCG(gen.Seed(t), 0)), newRig(t)
	caller := &wire.Credentials{Uid: 1, Gids: []uint32{1, 2}}
	type node struct {
		ino     uint64
		path    string
		uid     uint32
		visible bool
		listed  bool
		counts
	}
	nodes := []node{{ino: wire.RootIno, visible: true, listed: true, counts: counts{0, 0, 1, 0}}}
	folders := nodes[:1:1]
	for i := range 300 {
		dir, name := folders[random.IntN(len(folders))], fmt.Sprint(i)
		uid, gid := random.Uint32N(3), random.Uint32N(4)
		n := node{path: path.Join(dir.path, name), uid: uid, visible: dir.listed}
		if random.IntN(3) > 0 {
			n.counts = counts{random.Int64N(1000), 1, 0, 0}
			r.Make(dir.ino, name, file, owned(uid, gid, n.counts[0]))
		} else {
			mode := []uint32{0o755, 0o755, 0o755, 0o750, 0o705, 0o700, 0o711, 0o744}[random.IntN(8)]
			rights := mode
			if uid == 1 {
				rights >>= 6
			} else if gid == 1 || gid == 2 {
				rights >>= 3
			}
			n.ino, n.listed, n.counts = r.Make(dir.ino, name, folder|mode, owned(uid, gid, 0)).Ino, n.visible && rights&5 == 5, counts{0, 0, 1, 1}
			if n.listed {
				n.counts[3] = 0
			}
			folders = append(folders, n)
		}
		nodes = append(nodes, n)
	}
	for _, depth := range []int{0, 1, 3, wire.MaxDuDepth} {
		want := map[string]counts{}
		for _, dir := range folders {
			if !dir.visible || dir.path != "" && strings.Count(dir.path, "/") >= depth {
				continue
			}
			for _, n := range nodes {
				if !n.visible || dir.path != "" && !strings.HasPrefix(n.path+"/", dir.path+"/") {
					continue
				}
				for _, key := range []string{dir.path, fmt.Sprint(dir.path, "@", n.uid)} {
					sum := want[key]
					for i := range sum {
						sum[i] += n.counts[i]
					}
					want[key] = sum
				}
			}
		}
		got, err := r.du(viewer{caller: caller}, "", &wire.DuCommand{Depth: uint32(depth), ByUser: true})
		if expect.NoError(t, err); !maps.Equal(got, want) {
			t.Fatalf("at depth %d got\n%v, want\n%v", depth, got, want)
		}
	}
}

func TestBothTheKeyAndTheCallerMustHaveTheRights(t *testing.T) {
	r := newRig(t)
	for name, gid := range map[string]uint32{"five": 5, "six": 6} {
		r.Make(r.Make(wire.RootIno, name, folder|0o750, owned(9, gid, 0)).Ino, "f", file, owned(9, gid, int64(gid)))
	}
	in := func(gids ...uint32) *wire.Credentials { return &wire.Credentials{Uid: 7, Gids: gids} }
	for name, c := range map[string]struct {
		viewer
		size int64
	}{
		"the cluster key":           {viewer{}, 11},
		"a further group":           {viewer{caller: in(7, 6)}, 6},
		"root":                      {viewer{caller: &wire.Credentials{Gids: []uint32{0}, Privileged: true}}, 11},
		"root without capabilities": {viewer{caller: &wire.Credentials{Gids: []uint32{0}}}, 0},
		"a key with fewer groups":   {viewer{key: &auth.User{UID: 7, GIDs: []uint32{5}}, caller: in(5, 6)}, 5},
		"a key with more groups":    {viewer{key: &auth.User{UID: 7, GIDs: []uint32{5, 6}}, caller: in(6)}, 6},
		"root with a user's key":    {viewer{key: &auth.User{UID: 7, GIDs: []uint32{5}}, caller: &wire.Credentials{Gids: []uint32{0}, Privileged: true}}, 5},
	} {
		got, err := r.du(c.viewer, "", &wire.DuCommand{})
		expect.NoError(t, err)
		expect.Equal(t, name, got[""][0], c.size)
	}
	for below, want := range map[string]error{"six/f": nil, "six/missing": syscall.ENOENT, "six/f/x": syscall.ENOTDIR, "five/f": syscall.EACCES, "five/missing": syscall.EACCES} {
		_, err := r.du(viewer{caller: in(6)}, below, &wire.DuCommand{})
		expect.Error(t, below, err, want)
	}
}

func TestACallerNeedsGroupsAndCountsAgainstItsOwnJobs(t *testing.T) {
	r := newRig(t)
	start := func(caller *wire.Credentials) error {
		_, err := r.service.start(t.Context(), &wire.CommandRequest{Ino: wire.RootIno, Caller: caller, Command: &wire.Command{Kind: &wire.Command_Du{Du: &wire.DuCommand{}}}})
		return err
	}
	expect.Error(t, "a caller with no groups", start(&wire.Credentials{Uid: 7}), syscall.EACCES)
	for i := range uint32(jobs.MaxKeyless) {
		caller := &wire.Credentials{Uid: i / jobs.MaxJobs, Gids: []uint32{1}}
		if expect.NoError(t, start(caller)); i == jobs.MaxJobs-1 {
			expect.Error(t, "one more of the user", start(caller), syscall.EBUSY)
		}
	}
	expect.Error(t, "one more with no key", start(&wire.Credentials{Uid: 9999, Gids: []uint32{1}}), syscall.EBUSY)
	expect.Error(t, "the cluster key's", start(nil), nil)

	// The path is missing, so each query ends before it needs any quota.
	query := &wire.CommandRequest{
		Ino: wire.RootIno, Caller: &wire.Credentials{Uid: 1, Gids: []uint32{1}},
		Command: &wire.Command{Path: []byte("missing"), Kind: &wire.Command_Quota{Quota: &wire.QuotaCommand{}}},
	}
	for range jobs.MaxJobs {
		_, err := r.service.start(t.Context(), query)
		expect.NoError(t, err)
	}
	_, err := r.service.start(t.Context(), query)
	expect.Error(t, "one more query of the user", err, syscall.EBUSY)
}

func TestAFileCountsOnceAndTheWalkIsBounded(t *testing.T) {
	r := newRig(t)
	a, b := r.Make(wire.RootIno, "a", folder|0o755).Ino, r.Make(wire.RootIno, "b", folder|0o755).Ino
	for i := range 10 {
		f := r.Make(a, fmt.Sprint(i), file, owned(0, 0, 1)).Ino
		r.link(f, b, fmt.Sprint(i))
		r.link(f, b, fmt.Sprint(i, "again"))
	}
	keyless := viewer{caller: &wire.Credentials{Uid: 7, Gids: []uint32{7}}}
	for name, c := range map[string]struct {
		viewer
		*budget
		want error
	}{
		"enough":               {keyless, newBudget(1, 11*itemBytes, 11*itemBytes), nil},
		"too much for a walk":  {keyless, newBudget(1, 5*itemBytes, 1<<20), syscall.ENOMEM},
		"too much for all":     {keyless, newBudget(1, 1<<20, 5*itemBytes), syscall.ENOMEM},
		"a key with no bounds": {viewer{}, newBudget(0, 0, 0), nil},
	} {
		r.service.keyless = c.budget
		got, err := r.du(c.viewer, "", &wire.DuCommand{})
		if expect.Error(t, name, err, c.want); err == nil {
			expect.Equal(t, name, got[""], counts{10, 10, 3, 0})
		}
		expect.Equal(t, "what is left in use", c.used.Load()+int64(len(c.readers)), 0)
	}

	full := share{of: newBudget(0, 0, 0)}
	ctx, stop := context.WithCancel(t.Context())
	stop()
	expect.Error(t, "a stopped walk that waits to read", full.Read(ctx), context.Canceled)
}
