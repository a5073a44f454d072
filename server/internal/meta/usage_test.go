package meta

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A usageModel is a namespace as plain paths, beside the cluster's.
type usageModel struct {
	*site
	c      *client.Client
	meta   *rpc.Pool
	rand   *rand.Rand
	inodes map[string]*modelInode
	serial int
}

type modelInode struct {
	kind    uint32
	uid     uint32
	gid     uint32
	limited bool
	linked  bool // has ever had two names
}

func below(name, dir string) bool {
	return name == dir || dir == "/" || strings.HasPrefix(name, dir+"/")
}

// pick returns a path of one of the kinds, or "".
func (m *usageModel) pick(kinds ...uint32) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.inodes)), func(name string) bool { return !slices.Contains(kinds, m.inodes[name].kind) })
	if len(names) == 0 {
		return ""
	}
	return names[m.rand.IntN(len(names))]
}

func (m *usageModel) newName() string {
	m.serial++
	return path.Join(m.pick(syscall.S_IFDIR), fmt.Sprint(m.serial))
}

// tree returns the nearest limited folder above a name, or "".
func (m *usageModel) tree(name string) string {
	for name != "/" {
		if name = path.Dir(name); m.inodes[name].limited {
			return name
		}
	}
	return ""
}

// crosses checks the result of a rename or link.
func (m *usageModel) crosses(from, to string, err error) bool {
	crosses := m.tree(from) != m.tree(to)
	if crosses != errors.Is(err, syscall.EXDEV) || !crosses && err != nil {
		m.Fatalf("from %s in %q to %s in %q: %v", from, m.tree(from), to, m.tree(to), err)
	}
	return crosses
}

func (m *usageModel) rename(from, to string) {
	if below(to, from) || m.inodes[from] == m.inodes[to] || m.crosses(from, to, m.c.Rename(m.Context(), from, to)) {
		return
	}
	for name, n := range maps.Clone(m.inodes) {
		if below(name, from) {
			delete(m.inodes, name)
			m.inodes[to+name[len(from):]] = n
		}
	}
}

// straddles reports whether some file has names both in the folder and outside.
func (m *usageModel) straddles(dir string) bool {
	inside := map[*modelInode]bool{}
	for name, n := range m.inodes {
		if was, seen := inside[n]; seen && was != below(name, dir) {
			return true
		}
		inside[n] = below(name, dir)
	}
	return false
}

func (m *usageModel) step() {
	ctx, c, own, group := m.Context(), m.c, uint32(os.Getuid()), uint32(os.Getgid())
	file, dir, fresh := m.pick(syscall.S_IFREG), m.pick(syscall.S_IFDIR), m.newName()
	size := 512 << m.rand.IntN(10)
	switch op := m.rand.IntN(18); {
	case op < 3:
		m.ok(c.Mkdir(ctx, fresh, 0o777))
		m.inodes[fresh] = &modelInode{kind: syscall.S_IFDIR, uid: own, gid: group}
	case op < 6 || file == "":
		m.ok(c.WriteFile(ctx, fresh, randomBytes(size), 0o666))
		m.inodes[fresh] = &modelInode{kind: syscall.S_IFREG, uid: own, gid: group}
	case op == 6:
		m.ok(c.Symlink(ctx, "target", fresh))
		m.inodes[fresh] = &modelInode{kind: syscall.S_IFLNK, uid: own, gid: group}
	case op == 7:
		f, err := c.OpenFile(ctx, file, os.O_WRONLY, 0)
		m.ok(err)
		_, err = f.WriteAt(randomBytes(size), 4096*m.rand.Int64N(600))
		m.ok(errors.Join(err, f.Close()))
	case op == 8:
		m.ok(c.Truncate(ctx, file, int64(size)))
	case op == 9 && own == 0:
		name, uid, gid := m.pick(syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK), m.rand.IntN(4), m.rand.IntN(4)
		m.ok(c.Lchown(ctx, name, uid, gid))
		m.inodes[name].uid, m.inodes[name].gid = uint32(uid), uint32(gid)
	case op == 10:
		// During a count, the tree of a file that has lost a name is not known.
		if m.inodes[file].linked {
			m.awaitNo("counts", m.ns().quotas.Ledger.Uncounted)
		}
		if !m.crosses(file, fresh, c.Link(ctx, file, fresh)) {
			m.inodes[fresh], m.inodes[file].linked = m.inodes[file], true
		}
	case op == 11:
		m.rename(m.pick(syscall.S_IFREG, syscall.S_IFDIR), fresh)
	case op == 12:
		m.rename(file, m.pick(syscall.S_IFREG))
	case op == 13:
		if name := m.pick(syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK); name != "/" {
			m.ok(c.RemoveAll(ctx, name))
			maps.DeleteFunc(m.inodes, func(other string, _ *modelInode) bool { return below(other, name) })
		}
	case op == 14:
		_, err := c.Migrate(ctx, file, layout.Layout{StripeSize: 4096 << m.rand.IntN(4), InlineSize: 512 << m.rand.IntN(7)})
		m.ok(err)
	case m.inodes[dir].limited:
		m.startLimit(dir, 0)
	case !m.straddles(dir):
		m.startLimit(dir, 1<<40)
	}
}

// startLimit does not wait for the count, so that later steps run beside it.
func (m *usageModel) startLimit(dir string, bytes int64) {
	_, err := rpc.Call(m.Context(), m.meta, wire.SetQuota, &wire.SetQuotaRequest{Subject: m.folderSubject(m.c, dir), MaxBytes: &bytes})
	m.ok(err)
	m.inodes[dir].limited = bytes > 0
}

func (s *site) stat(c *client.Client, name string) *syscall.Stat_t {
	info, err := c.Lstat(s.Context(), name)
	s.ok(err)
	return info.Sys().(*syscall.Stat_t)
}

func (s *site) folderSubject(c *client.Client, name string) *wire.QuotaSubject {
	return &wire.QuotaSubject{Ino: s.stat(c, name).Ino}
}

// sum adds up the inodes that some name of is chosen.
type usage struct{ bytes, files int64 }

func (m *usageModel) sum(chosen func(string, *modelInode) bool) (total usage) {
	seen := map[*modelInode]bool{}
	for name, n := range m.inodes {
		if chosen(name, n) && !seen[n] {
			seen[n], total.files = true, total.files+1
			if n.kind == syscall.S_IFREG {
				total.bytes += 512 * m.stat(m.c, name).Blocks
			}
		}
	}
	return total
}

func (s *site) awaitNo(what string, count func() int) {
	s.eventually("the end of "+what, func() (none bool) {
		s.db.Locked(func() { none = count() == 0 })
		return none
	})
}

func (m *usageModel) compare() {
	want := map[string]usage{}
	for name, n := range m.inodes {
		if owner := fmt.Sprint(n.uid); want[owner] == (usage{}) {
			want[owner] = m.sum(func(_ string, other *modelInode) bool { return other.uid == n.uid })
		}
		if group := fmt.Sprint("group ", n.gid); want[group] == (usage{}) {
			want[group] = m.sum(func(_ string, other *modelInode) bool { return other.gid == n.gid })
		}
		if !n.limited {
			continue
		}
		want[name] = m.sum(func(other string, _ *modelInode) bool { return below(other, name) })
		du, err := admin.Du(m.Context(), m.meta, m.stat(m.c, name).Ino)
		if m.ok(err); want[name] != (usage{du.Bytes, du.Files + du.Folders}) {
			m.Fatalf("du of %s gives %v, want %v", name, du, want[name])
		}
	}
	m.awaitNo("counts and deletions", func() int { return m.ns().files.Inodes.Orphans.Count() + m.ns().quotas.Ledger.Uncounted() })
	quotas, err := admin.Quotas(m.Context(), m.meta)
	m.ok(err)
	got := map[string]usage{}
	for _, q := range quotas {
		name := string(q.Path)
		if q.Tree == 0 {
			name = fmt.Sprint(q.Uid)
		}
		got[name] = usage{q.Bytes, q.Files}
	}
	groups, err := admin.GroupQuotas(m.Context(), m.meta)
	m.ok(err)
	for _, q := range groups {
		got[fmt.Sprint("group ", q.Gid)] = usage{q.Bytes, q.Files}
	}
	if !maps.Equal(got, want) {
		m.Fatalf("the usage is\n%v, want\n%v", got, want)
	}
}

func TestUsageFollowsAModel(t *testing.T) {
	s, c := quotaSite(t, 0, 0)
	m := &usageModel{site: s, c: c, meta: s.pool(), rand: seededRand(t)}
	m.inodes = map[string]*modelInode{"/": {kind: syscall.S_IFDIR}, "/q": {kind: syscall.S_IFDIR, uid: uint32(os.Getuid()), gid: uint32(os.Getgid())}}
	for round := range 3 {
		for range 200 {
			m.step()
		}
		if round == 1 {
			s.stopMeta()
			s.startMeta()
			m.meta = s.pool()
			s.awaitUp(2)
		}
		m.compare()
	}
	s.wantClean()
}

var usageSeed = flag.Uint64("usage-seed", rand.Uint64(), "of the random tests of quotas")

func seededRand(t *testing.T) *rand.Rand {
	t.Log("-usage-seed", *usageSeed)
	return rand.New(rand.NewPCG(*usageSeed, 0))
}
