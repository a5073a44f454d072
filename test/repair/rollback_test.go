package repair

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A rollback says how a folder was copied, and how the copy came back.
type rollback struct {
	copies int
	// running has the copy taken while the server runs.
	running bool
	end     ending
	// alone leaves the other servers running.
	alone bool
}

func (r *rig) takeCopy(s *cluster.Server, how rollback) string {
	r.t.Helper()
	if how.running {
		return r.copyFolder(s)
	}
	s.Stop()
	copied := r.copyFolder(s)
	s.Start()
	r.awaitSound()
	return copied
}

func (r *rig) rollBack(s *cluster.Server, copied string, how rollback) {
	r.t.Helper()
	if how.alone {
		how.end(s.Process)
	} else {
		r.endAll(how.end)
	}
	r.putBack(s, copied)
}

func TestOlderMetadataFolderIsNoticed(t *testing.T) {
	each(t, map[string]rollback{
		"all stopped":                    {copies: 1, end: stop},
		"all killed":                     {copies: 1, end: kill},
		"copied running, all stopped":    {copies: 1, end: stop, running: true},
		"copied running, killed alone":   {copies: 1, end: kill, running: true, alone: true},
		"two copies, stopped alone":      {copies: 2, end: stop, alone: true},
		"two copies, copied running too": {copies: 2, end: stop, running: true},
	}, func(t *testing.T, how rollback) {
		r := start(t, setup{copies: how.copies})
		r.create("old", 2)
		copied := r.takeCopy(r.Meta, how)
		r.overwrite("old01")
		later := r.create("later", 3)
		// With the metadata server alone rolled back, the mount stays up and knows the later files.
		if !how.alone {
			r.mount.Stop()
		}
		r.rollBack(r.Meta, copied, how)
		for _, s := range append([]*cluster.Server{r.Meta}, r.IO...) {
			if !s.Running() {
				s.Launch()
			}
		}
		r.wantRefusedAsBehind()

		r.PFS("backup", r.Path("backup"))
		r.Meta.Stop()
		r.restore(r.Path("backup"))
		r.awaitSound()
		if !how.alone {
			r.mount.Start()
		}
		r.wantNoInodeUsedAgain(later)
		expect.Text(t, r.try("fsck").Stdout, "newer")
	})
}

// wantRefusedAsBehind wants status to give the way on, and never to say that all is well.
func (r *rig) wantRefusedAsBehind() {
	r.t.Helper()
	served := func() bool { return r.try("cp", r.stage(r.random(fileSize)), "pfs:/served").Status == 0 }
	s := r.awaitStatus("status to give the way on", func(s status) bool {
		told := strings.Contains(s.text, "--restore")
		if s.exit == 0 || told && served() {
			r.t.Fatal("the older copy of the metadata is accepted")
		}
		return told
	})
	expect.Equal(r.t, "the exit status of pfs status", s.exit, 1)
	expect.Text(r.t, s.text, "pfs backup")
	r.Meta.AwaitOutput("--restore")
}

// wantNoInodeUsedAgain makes sparse files, which must neither show nor change the
// objects of some files that the metadata has forgotten.
func (r *rig) wantNoInodeUsedAgain(forgotten []string) {
	r.t.Helper()
	had := maps.Clone(r.files)
	for _, name := range forgotten {
		delete(r.files, name)
	}
	for i := range 2 * len(forgotten) {
		r.write(fmt.Sprint("sparse", i), 80*kib, 100)
	}
	r.wantAll()
	r.try("fsck", "--repair")
	for _, name := range forgotten {
		if len(holders(r.server(1).Dir, had[name])) == 0 {
			r.t.Fatalf("the bytes of %s are gone", name)
		}
	}
}

// With no I/O server to compare with, the metadata server can't know that it is behind.
func TestOlderMetadataFolderStartedFirstHarmsNothing(t *testing.T) {
	r := start(t, setup{copies: 1})
	r.create("old", 2)
	copied := r.copyFolder(r.Meta)
	later := r.create("later", 3)
	r.mount.Stop()
	r.rollBack(r.Meta, copied, rollback{end: stop})
	r.Meta.Launch()
	r.awaitStatus("the metadata server to answer", func(s status) bool { return len(s.Servers) > 0 })
	early := r.Daemon("cp", "", r.Command("pfs", "cp", r.stage([]byte("inline")), "pfs:/early")...)
	early.Launch()
	r.awaitDown(1)
	r.server(1).Launch()
	r.wantRefusedAsBehind()
	if early.Kill(); early.Wait() == 0 {
		t.Fatal("the older copy of the metadata served before an I/O server had confirmed it")
	}
	r.PFS("backup", r.Path("backup"))
	r.restore(r.Path("backup"))
	r.mount.Start()
	r.wantNoInodeUsedAgain(later)
}

func TestOlderFolderWithTheOnlyCopyGivesEIO(t *testing.T) {
	each(t, map[string]rollback{
		"all stopped":                  {end: stop},
		"all killed":                   {end: kill},
		"copied running, all stopped":  {end: stop, running: true},
		"copied running, killed alone": {end: kill, running: true, alone: true},
	}, func(t *testing.T, how rollback) {
		r := start(t, setup{copies: 1})
		kept, changed := r.create("kept", 3), r.create("changed", 3)
		older := maps.Clone(r.files)
		copied := r.takeCopy(r.server(1), how)
		r.overwrite(changed...)
		damaged := slices.Concat(changed, r.create("made", 2))
		r.rollBack(r.server(1), copied, how)
		r.startAll()

		r.wantEIO(damaged...)
		if how.running {
			// The copy may be from before the folder had recorded that it had these.
			m := r.reader()
			for _, name := range kept {
				if m.failsRight(name) {
					damaged = append(damaged, name)
					r.wantRecovered(name, older[name])
				}
			}
		} else {
			r.want(kept...)
		}
		r.awaitDamaged(len(damaged))
		r.wantListed(damaged...)
		r.wantRecovered(changed[0], older[changed[0]])
	})
}

func TestOlderFolderCatchesUpFromTheOtherCopy(t *testing.T) {
	type older struct {
		id  int
		how rollback
	}
	each(t, map[string]older{
		"primary, all stopped":                  {1, rollback{end: stop}},
		"follower, all stopped":                 {2, rollback{end: stop}},
		"primary, all killed":                   {1, rollback{end: kill}},
		"primary, copied running, all stopped":  {1, rollback{end: stop, running: true}},
		"primary, copied running, all killed":   {1, rollback{end: kill, running: true}},
		"primary, copied running, killed alone": {1, rollback{end: kill, running: true, alone: true}},
	}, func(t *testing.T, o older) {
		r := start(t, setup{copies: 2})
		r.create("f", 4)
		copied := r.takeCopy(r.server(o.id), o.how)
		r.overwrite("f00", "f01")
		r.create("made", 2)
		r.remove("f03")
		r.rollBack(r.server(o.id), copied, o.how)
		r.startAll()
		r.wantAll()
		r.wantEachCopy()
		r.wantNoDamage()
	})
}

// The folder that goes back in time is the one that counted as the only current copy.
func TestOlderFolderOfTheServerThatStoppedLast(t *testing.T) {
	each(t, map[string][2]int{"it starts first": {1, 2}, "it starts last": {2, 1}}, func(t *testing.T, starts [2]int) {
		r := start(t, setup{copies: 2})
		r.create("f", 3)
		copied := r.takeCopy(r.server(1), rollback{})
		r.overwrite("f00", "f01")
		r.create("made", 2)
		r.away(2, stop)
		r.server(1).Stop()
		r.Meta.Stop()
		r.putBack(r.server(1), copied)
		r.Meta.Launch()
		r.server(starts[0]).Start()
		r.server(starts[1]).Start()
		r.wantAll()
		r.wantEachCopy()
		r.wantNoDamage()
	})
}

func TestMountCarriesOnAfterARestore(t *testing.T) {
	r := start(t, setup{copies: 1})
	r.mount.Stop()
	r.mount = r.Mount("--timeout", "10s")
	a := r.mount.Path("a")
	r.Run("sh", "-c", `echo one >"$0"`, a)
	r.create("large", 1)
	r.PFS("backup", r.Path("backup"))
	r.Run("sh", "-c", `echo second >"$0" && mkdir "$0.dir"`, a)
	r.Meta.Stop()
	r.restore(r.Path("backup"))
	r.awaitSound()

	cat := r.Daemon("cat", "", "cat", a)
	cat.Launch()
	cluster.Await(t, "cat to end", func() bool { return !cat.Running() })
	expect.Equal(t, "what cat prints", cat.Output(), "one\n")
	r.wantOutput([]byte("a\nlarge00\n"), "ls", r.mount.Dir)
	r.Run("sh", "-c", `echo third >>"$0"`, a)
	r.files["a"] = []byte("one\nthird\n")
	r.overwrite("large00")
	r.wantAll()
}
