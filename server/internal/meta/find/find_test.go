package find

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const aFolder, aFile = syscall.S_IFDIR | 0o777, syscall.S_IFREG

// A rig walks with the rights of "others", and is also the walk's share and output.
type rig struct {
	*filestest.Namespace
	bytes.Buffer
	t       *testing.T
	bin     *trash.Bin
	covered []uint64
	// meanwhile runs when the walk has chosen from a page, and before it acts on that.
	meanwhile func()
	pull      func() error
}

func newRig(t *testing.T) *rig {
	r := &rig{Namespace: filestest.New(t), t: t, meanwhile: func() {}, pull: func() error { return nil }}
	quotas, err := quota.Load(r.Table)
	expect.NoError(t, err)
	r.bin, err = trash.Load(r.Files, quotas)
	expect.NoError(t, err)
	r.edit(wire.RootIno, func(n *wire.Inode) { n.Mode = aFolder })
	r.Do(func(tx *inodes.Tx) error {
		r.Files.Sessions.UnreportedReads.BeginNamespace(tx.Txn())
		return nil
	})
	return r
}

func (*rig) MayList(dir *wire.Inode, _ *wire.Xattrs) bool   { return dir.Mode&0o5 == 0o5 }
func (*rig) MayChange(dir *wire.Inode, _ *wire.Xattrs) bool { return dir.Mode&0o3 == 0o3 }
func (*rig) MayUnlink(e namespace.Entry) bool               { return e.Dir.Mode&syscall.S_ISVTX == 0 }
func (r *rig) AwaitPull() error                             { return r.pull() }

type share struct{ *rig }

func (share) Read(context.Context) error { return nil }
func (share) Hold(int64) error           { return nil }
func (s share) Pause()                   { s.meanwhile() }

func (r *rig) request() Request {
	return Request{Files: r.Files, Trash: r.bin, Rights: r, Share: share{r}, Covered: r.covered, Out: r}
}

func (r *rig) edit(ino uint64, change func(*wire.Inode)) {
	r.Do(func(tx *inodes.Tx) error {
		n, err := tx.Get(ino)
		if err == nil {
			change(n)
			tx.Save(n)
		}
		return err
	})
}

// move takes an entry out of its folder, and puts it in the root.
func (r *rig) move(dir uint64, name, newName string) {
	r.Do(func(tx *inodes.Tx) error {
		from, err := tx.Find(&wire.Name{Dir: dir, Name: []byte(name)})
		if err != nil {
			return err
		}
		to, err := tx.FindFree(&wire.Name{Dir: wire.RootIno, Name: []byte(newName)})
		if err == nil {
			tx.Touch(from.Child)
			tx.Attach(to, from.Child)
			tx.Detach(from)
		}
		return err
	})
}

// outcome returns what the walks have reported as found, and as failed.
func (r *rig) outcome() (found, failed []string) {
	reports, err := admin.ReadOutput[wire.WalkReport](&r.Buffer)
	expect.NoError(r.t, err)
	for _, report := range reports {
		for _, f := range report.Found {
			found = append(found, path.Join(string(report.Folder), string(f.Name)))
		}
		for _, f := range report.Failures {
			failed = append(failed, path.Join(string(report.Folder), string(f.Name)))
		}
	}
	return found, failed
}

func (r *rig) names(dir uint64, prefix string) (all []string) {
	expect.NoError(r.t, r.EachPage(r.t.Context(), dir, func(entries []*wire.Entry) error {
		for _, e := range entries {
			all = append(append(all, prefix+string(e.Name)), r.names(e.Ino, prefix+string(e.Name)+"/")...)
		}
		return nil
	}))
	return all
}

func sorted(paths []string) string { return strings.Join(slices.Sorted(slices.Values(paths)), " ") }

func old(n *wire.Inode) { n.Atime, n.Mtime = 1, 1 }

var purgeOld = &wire.FindCommand{Filter: &wire.Filter{Mtime: &wire.Bounds{Below: new(int64(2))}}, Delete: true}

func TestFindAndDeleteAgreeWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(gen.Seed(t), 0))
	for range 20 {
		r, nodes, folders := newRig(t), map[string]*wire.Inode{".": {Ino: wire.RootIno, Mode: aFolder}}, []string{"."}
		for i := range 150 {
			dir := folders[random.IntN(len(folders))]
			name := path.Join(dir, fmt.Sprint(i, []string{".log", ".LOG", ".h5"}[random.IntN(3)]))
			mode := []uint32{aFile, aFile, aFile, syscall.S_IFIFO, aFolder, aFolder, aFolder&^0o2 | 0o5, aFolder &^ 0o4, aFolder | syscall.S_ISVTX}[random.IntN(9)]
			nodes[name] = r.Make(nodes[dir].Ino, path.Base(name), mode, func(n *wire.Inode) {
				if n.Uid, n.Atime = random.Uint32N(2), random.Int64N(10); n.IsRegular() {
					n.Size = random.Int64N(10)
				}
			})
			if nodes[name].IsDir() {
				folders = append(folders, name)
			}
		}
		conditions := []struct {
			set   func(*wire.Filter)
			holds func(name string, n *wire.Inode) bool
		}{
			{func(f *wire.Filter) { f.Uid = new(uint32(1)) }, func(_ string, n *wire.Inode) bool { return n.Uid == 1 }},
			{func(f *wire.Filter) { f.Atime = &wire.Bounds{Above: new(int64(1)), Below: new(int64(8))} }, func(_ string, n *wire.Inode) bool { return n.Atime > 1 && n.Atime < 8 }},
			{func(f *wire.Filter) { f.Size = &wire.Bounds{Below: new(int64(7))} }, func(_ string, n *wire.Inode) bool { return n.IsRegular() && n.Size < 7 }},
			{func(f *wire.Filter) { f.Types = []uint32{syscall.S_IFDIR, aFile} }, func(_ string, n *wire.Inode) bool { return n.Type() != syscall.S_IFIFO }},
			{func(f *wire.Filter) { f.Names = []*wire.Pattern{{Text: []byte("*.Log"), IgnoreCase: true}} }, func(name string, _ *wire.Inode) bool { return path.Ext(name) != ".h5" }},
		}
		filter, selected := &wire.Filter{}, maps.Clone(nodes)
		for _, c := range conditions {
			if random.IntN(3) == 0 {
				c.set(filter)
				maps.DeleteFunc(selected, func(name string, n *wire.Inode) bool { return !c.holds(name, n) })
			}
		}
		maps.DeleteFunc(selected, func(name string, _ *wire.Inode) bool {
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				if !r.MayList(nodes[dir], nil) {
					return true
				}
			}
			return name == "."
		})
		expect.NoError(t, r.request().Find(t.Context(), wire.RootIno, &wire.FindCommand{Filter: filter}))
		found, _ := r.outcome()
		expect.Equal(t, fmt.Sprint("what is found by ", filter), sorted(found), sorted(slices.Collect(maps.Keys(selected))))

		var gone []string
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(selected))) { // which has each folder after its content
			dir, empty := nodes[path.Dir(name)], true
			for other := range nodes {
				empty = empty && path.Dir(other) != name
			}
			if empty && r.MayChange(dir, nil) && r.MayUnlink(namespace.Entry{Dir: dir}) {
				gone = append(gone, name)
				delete(nodes, name)
			}
		}
		delete(nodes, ".")
		expect.NoError(t, r.request().Find(t.Context(), wire.RootIno, &wire.FindCommand{Filter: filter, Delete: true}))
		found, _ = r.outcome()
		expect.Equal(t, "what is reported as deleted", sorted(found), sorted(gone))
		expect.Equal(t, "what is left", sorted(r.names(wire.RootIno, "")), sorted(slices.Collect(maps.Keys(nodes))))
		expect.Equal(t, "the orphans", r.Orphans.Count(), len(gone))
	}
}

func TestEachRemovalGoesByWhatIsTrueThen(t *testing.T) {
	type tree struct{ top, a, b, file uint64 }
	for name, c := range map[string]struct {
		change func(*rig, tree)
		left   string
	}{
		"nothing":                    {func(*rig, tree) {}, "top"},
		"the file is written":        {func(r *rig, in tree) { r.edit(in.file, func(n *wire.Inode) { n.Mtime = 5 }) }, "top top/a top/a/b top/a/b/f"},
		"it is made immutable":       {func(r *rig, in tree) { r.edit(in.file, func(n *wire.Inode) { n.Flags = wire.FlagImmutable }) }, "top top/a top/a/b top/a/b/f"},
		"its folder is closed":       {func(r *rig, in tree) { r.edit(in.b, func(n *wire.Inode) { n.Mode &^= 0o2 }) }, "top top/a top/a/b top/a/b/f"},
		"its folder is touched":      {func(r *rig, in tree) { r.edit(in.b, func(n *wire.Inode) { n.Mtime = 5 }) }, "top top/a top/a/b"},
		"a folder above it is saved": {func(r *rig, in tree) { r.move(in.top, "a", "saved") }, "saved saved/b saved/b/f top"},
		"another takes its name": {func(r *rig, in tree) {
			r.move(in.b, "f", "saved")
			r.Make(in.b, "f", aFile, old)
		}, "saved top top/a top/a/b top/a/b/f"},
	} {
		r, in := newRig(t), tree{}
		in.top = r.Make(wire.RootIno, "top", aFolder).Ino
		in.a = r.Make(in.top, "a", aFolder).Ino
		in.b = r.Make(in.a, "b", aFolder).Ino
		in.file = r.Make(in.b, "f", aFile, old).Ino
		r.edit(in.a, old)
		r.edit(in.b, old)
		pauses := 0
		r.meanwhile = func() {
			// The walk pauses twice in each folder, so this is after it has chosen the file.
			if pauses++; pauses == 5 {
				c.change(r, in)
			}
		}
		expect.NoError(t, r.request().Find(t.Context(), in.top, purgeOld))
		expect.Equal(t, "what is left if "+name, sorted(r.names(wire.RootIno, "")), c.left)
	}
}

// The inode of such a file is behind its objects until somebody asks. So is every inode after a restore.
func TestAFileWhoseWritersWereLostCountsAsItsObjectsSay(t *testing.T) {
	lose := func(n *wire.Inode) { n.Writing = wire.Writing_WRITING_SHARED }
	empty := &wire.Filter{Size: &wire.Bounds{Below: new(int64(1))}}
	for name, c := range map[string]struct {
		command    *wire.FindCommand
		lostMidway bool
		found      string
	}{
		"a search for empty files":  {command: &wire.FindCommand{Filter: empty}},
		"a search for large files":  {command: &wire.FindCommand{Filter: &wire.Filter{Size: &wire.Bounds{Above: new(int64(899))}}}, found: "f g"},
		"a purge of empty files":    {command: &wire.FindCommand{Filter: empty, Delete: true}},
		"a purge of old files":      {command: purgeOld},
		"a purge that has gone far": {command: purgeOld, lostMidway: true},
	} {
		r := newRig(t)
		r.Cluster.States = []objects.State{{Length: 900, Stamp: time.Now().Add(time.Hour).UnixNano()}}
		for _, name := range []string{"f", "g"} {
			ino, before := r.Make(wire.RootIno, name, aFile, filestest.OneObject(0), old).Ino, r.meanwhile
			if c.lostMidway {
				r.meanwhile = sync.OnceFunc(func() { before(); r.edit(ino, lose) })
			} else {
				r.edit(ino, lose)
			}
		}
		expect.NoError(t, r.request().Find(t.Context(), wire.RootIno, c.command))
		found, failed := r.outcome()
		expect.Equal(t, "what is listed by "+name, sorted(append(found, failed...)), c.found)
		expect.Equal(t, "what is left by "+name, sorted(r.names(wire.RootIno, "")), "f g")
	}
}

func TestARemovalHearsOfARenameThatAClientHasYetToSend(t *testing.T) {
	r := newRig(t)
	tree := r.Make(wire.RootIno, "tree", aFolder)
	r.Make(r.Make(tree.Ino, "sub", aFolder).Ino, "f", aFile)
	session, pauses := r.Open(t.Context()), 0
	var client sync.WaitGroup
	r.meanwhile = func() {
		if pauses++; pauses != 4 { // when the walk has chosen the file
			return
		}
		expect.NoError(t, r.Files.Run(t.Context(), session, func(tx *files.Tx) error {
			tx.Call.Grant(wire.RootIno, wire.Lease_LEASE_EXCLUSIVE, false)
			tx.Call.Delegations().Delegate(wire.RootIno)
			return nil
		}))
		client.Go(func() {
			_, err := r.Files.Sessions.Poll(t.Context(), &wire.PollRequest{Session: session}) // which a recall ends
			expect.NoError(t, err)
			r.move(wire.RootIno, "tree", "saved")
			_, err = r.Files.Sessions.Close(t.Context(), &wire.Caller{Session: session})
			expect.NoError(t, err)
		})
	}
	entry := &wire.Entry{Name: []byte("tree"), Ino: tree.Ino, Type: syscall.S_IFDIR}
	expect.NoError(t, r.request().Remove(t.Context(), wire.RootIno, entry, &wire.RemoveCommand{Recursive: true}))
	client.Wait()
	expect.Equal(t, "what is left", sorted(r.names(wire.RootIno, "")), "saved saved/sub saved/sub/f")
}

func TestAStarTakesWholeCharacters(t *testing.T) {
	for text, want := range map[string]string{
		"*[^é]": "日.log", "*??.log": "", "*?.log": "日.log", "*é": "café", "c*a*f?**": "café", `[^a-z]\.*g`: "日.log", "*[^a-zé]*": "日.log",
	} {
		found := slices.DeleteFunc([]string{"café", "日.log"}, func(name string) bool { return !newPattern(text).matches(name) })
		expect.Equal(t, "what matches "+text, sorted(found), want)
	}
}

func TestIgnoringCaseKeepsOtherBytesApart(t *testing.T) {
	f := newFilter(&wire.Filter{Names: []*wire.Pattern{{Text: []byte("É\xe9*"), IgnoreCase: true}}})
	for name, want := range map[string]bool{"é\xe9.log": true, "é\xe8.log": false, "é\ufffd": false} {
		expect.Equal(t, fmt.Sprintf("whether %q is selected", name), f.selectsEntry(&wire.Entry{Name: []byte(name)}), want)
	}
}

func TestARemovalKeepsPaceWithItsReader(t *testing.T) {
	const count = 3 * inodes.PageEntries
	for pulls, left := range []int{count, count - inodes.PageEntries} {
		r := newRig(t)
		dir := r.Make(wire.RootIno, "d", aFolder)
		for i := range count {
			r.Make(dir.Ino, fmt.Sprint(i), aFile)
		}
		r.pull = func() error {
			if pulls--; pulls < 0 {
				return context.Canceled
			}
			return nil
		}
		entry := &wire.Entry{Name: []byte("d"), Ino: dir.Ino, Type: syscall.S_IFDIR}
		expect.Error(t, "a walk whose reader has gone", r.request().Remove(t.Context(), wire.RootIno, entry, &wire.RemoveCommand{Recursive: true}), context.Canceled)
		expect.Equal(t, "the files left", len(r.names(dir.Ino, "")), left)
	}
}

func TestWhatCannotGoIsReportedOnce(t *testing.T) {
	r := newRig(t)
	top := r.Make(wire.RootIno, "top", aFolder)
	r.Make(r.Make(top.Ino, "closed", syscall.S_IFDIR).Ino, "f", aFile)
	r.Make(top.Ino, "closed but empty", syscall.S_IFDIR)
	point := r.Make(top.Ino, "point", aFolder)
	r.Make(point.Ino, "hidden", aFile)
	r.covered = []uint64{point.Ino}
	deep := top.Ino
	for range wire.MaxWalkDepth {
		deep = r.Make(deep, "d", aFolder).Ino
	}
	entry := &wire.Entry{Name: []byte("top"), Ino: top.Ino, Type: syscall.S_IFDIR}
	expect.NoError(t, r.request().Remove(t.Context(), wire.RootIno, entry, &wire.RemoveCommand{Recursive: true, Verbose: true}))
	found, failed := r.outcome()
	expect.Equal(t, "what was removed", sorted(found), "top/closed but empty")
	expect.Equal(t, "the failures", sorted(failed), "top/closed top"+strings.Repeat("/d", wire.MaxWalkDepth)+" top/point")
}

func TestAPurgeByAccessTimeNeedsEveryRead(t *testing.T) {
	r := newRig(t)
	table := r.Files.Sessions
	purge := func(before time.Time, force bool) error {
		return r.request().Find(t.Context(), wire.RootIno, &wire.FindCommand{
			Filter: &wire.Filter{Atime: &wire.Bounds{Below: new(before.UnixNano())}}, Delete: true, Force: force,
		})
	}
	supervise := func() {
		expect.NoError(t, r.Keyspace().Run(t.Context(), func(tx *txn.Tx) error {
			table.Supervise(tx)
			return nil
		}))
	}
	longAgo := time.Now().Add(-time.Hour)
	r.Open(t.Context())
	supervise()
	expect.NoError(t, purge(longAgo, false))

	r.Make(wire.RootIno, "f", aFile, old)
	session, err := table.Open(t.Context(), &wire.OpenSessionRequest{})
	expect.NoError(t, err)
	during := time.Now()
	expect.Error(t, "a purge beside a client of the first release", purge(during, false), syscall.ENOTRECOVERABLE)
	_, err = table.Close(t.Context(), &wire.Caller{Session: session.Session})
	expect.NoError(t, err)
	supervise()
	expect.Error(t, "a purge by a time when it was there", purge(during, false), syscall.ENOTRECOVERABLE)
	expect.Equal(t, "what is left", sorted(r.names(wire.RootIno, "")), "f")
	expect.NoError(t, purge(longAgo, true))
	expect.Equal(t, "what is left by force", sorted(r.names(wire.RootIno, "")), "")

	later := time.Now()
	expect.NoError(t, purge(later, false))
	r.Cluster.State.SequencedSince++
	expect.Error(t, "a purge after a restore", purge(later, false), syscall.ENOTRECOVERABLE)
}
