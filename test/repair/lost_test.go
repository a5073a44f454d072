package repair

import (
	"maps"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

// away ends a server, and waits until the cluster has gone on without it.
func (r *rig) away(id int, end ending) {
	r.t.Helper()
	end(r.server(id).Process)
	r.awaitDown(id)
}

func TestCopyThatWasAwayOutlivesTheOther(t *testing.T) {
	type order struct {
		away, lost int
		end        ending
	}
	each(t, map[string]order{
		"follower stopped": {2, 1, stop},
		"follower killed":  {2, 1, kill},
		"primary stopped":  {1, 2, stop},
		"primary killed":   {1, 2, kill},
	}, func(t *testing.T, o order) {
		r := start(t, setup{copies: 2})
		r.create("f", 3)
		r.away(o.away, o.end)
		r.wipe(r.server(o.lost))
		r.server(o.away).Start()
		listed := r.removeLost(o.lost)
		r.wantAll()
		r.wantNames("pfs remove --lost", listed, nil)
		r.overwrite("f00")
		r.wantAll()
		r.awaitDamaged(0)
	})
}

// There are more files than groups, so each group has files of both kinds.
func TestOnlyFilesThatMissedAWriteAreLost(t *testing.T) {
	each(t, map[string]func(r *rig, damaged []string){
		"remove --lost": func(r *rig, damaged []string) {
			r.server(2).Start()
			r.wantNames("pfs remove --lost", r.removeLost(1), damaged)
		},
		"remove --lost before the copy is back": func(r *rig, _ []string) {
			r.removeLost(1)
			r.server(2).Start()
		},
		"--replace": func(r *rig, _ []string) {
			r.server(2).Start()
			r.replace(1)
		},
		"--replace before the copy is back": func(r *rig, _ []string) {
			r.replace(1)
			r.server(2).Start()
		},
	}, func(t *testing.T, giveUp func(*rig, []string)) {
		r := start(t, setup{copies: 2})
		kept, changed := r.create("kept", 9), r.create("changed", 9)
		older := maps.Clone(r.files)
		r.away(2, stop)
		r.overwrite(changed...)
		damaged := slices.Concat(changed, r.create("made", 2))
		r.wipe(r.server(1))
		giveUp(r, damaged)

		r.want(kept...)
		r.awaitDamaged(len(damaged))
		r.wantEIO(damaged...)
		r.wantListed(damaged...)
		r.try("fsck", "--repair")
		r.try("scrub")
		r.server(2).Restart()
		r.wantRecovered(changed[0], older[changed[0]])
		r.wantEIO(changed[0])

		r.PFS("recover", "--in-place", r.mount.Path(changed[1]))
		r.files[changed[1]] = older[changed[1]]
		r.want(changed[1])
		r.awaitDamaged(len(damaged) - 1)
	})
}

func TestSyncedFileThatIsStillOpenOutlivesALostServer(t *testing.T) {
	r := start(t, setup{copies: 2})
	w := r.open("f")
	w.write(0, fileSize)
	check(t, w.sync())
	r.away(2, stop)
	r.wipe(r.server(1))
	r.server(2).Start()
	r.removeLost(1)
	r.want("f")
}

func TestWriteThroughAnOpenFileOutdatesTheCopyThatIsAway(t *testing.T) {
	r := start(t, setup{copies: 2})
	w := r.open("f")
	w.write(0, fileSize)
	check(t, w.sync())
	older := r.files["f"]
	r.away(2, stop)
	w.write(0, 30*kib)
	check(t, w.sync())
	r.wipe(r.server(1))
	r.server(2).Start()
	r.wantNames("pfs remove --lost", r.removeLost(1), []string{"f"})
	r.wantEIO("f")
	r.wantRecovered("f", older)
}

func TestLatestOfTwoOldCopiesTakesOver(t *testing.T) {
	each(t, map[string][2]int{"2 left first": {2, 3}, "3 left first": {3, 2}}, func(t *testing.T, left [2]int) {
		r := start(t, setup{copies: 3})
		r.create("f", 3)
		r.away(left[0], stop)
		r.overwrite("f01", "f02")
		older := r.files["f02"]
		r.away(left[1], stop)
		r.overwrite("f02")
		r.wipe(r.server(1))
		r.server(left[0]).Start()
		r.server(left[1]).Start()
		listed := r.removeLost(1)
		r.want("f00", "f01")
		r.wantNames("pfs remove --lost", listed, []string{"f02"})
		r.wantEIO("f02")
		r.wantRecovered("f02", older)
	})
}

func TestDryRunGivesUpNothing(t *testing.T) {
	r := start(t, setup{copies: 2})
	r.create("f", 2)
	r.away(2, stop)
	r.overwrite("f01")
	r.away(1, kill)
	r.server(2).Start()
	result := r.try("remove", "--lost", "--dry-run", "1")
	expect.Equal(t, "the exit status, after "+result.Stderr, result.Status, 0)
	expect.Text(t, result.Stderr, "/f01")
	r.server(1).Start()
	r.wantEachCopy()
}

func TestStatusCountsDamagedFilesUntilTheyGo(t *testing.T) {
	each(t, map[string]func(*rig){
		"--replace":     func(r *rig) { r.replace(1) },
		"remove --lost": func(r *rig) { r.wipe(r.server(1)); r.removeLost(1) },
	}, func(t *testing.T, giveUp func(*rig)) {
		r := start(t, setup{copies: 1, servers: 2})
		r.create("lost", 3)
		r.PFS("layout", "set", "--servers", "2", r.mount.Dir)
		r.create("kept", 2)
		giveUp(r)
		r.awaitDamaged(3)
		r.awaitMetric("pfs_cluster_damaged_files 3")
		r.Meta.Restart()
		r.awaitDamaged(3)

		r.remove("lost00")
		r.awaitDamaged(2)
		r.write("other", 0, fileSize)
		r.Run("mv", r.mount.Path("other"), r.mount.Path("lost01"))
		r.files["lost01"] = r.files["other"]
		delete(r.files, "other")
		r.awaitDamaged(1)
		r.Run("cp", r.stage(r.files["lost02"]), r.mount.Path("lost02"))
		r.awaitDamaged(0)
		r.awaitMetric("pfs_cluster_damaged_files 0")
		r.wantAll()
		r.wantNoDamage()
	})
}

func TestMinCopiesLeavesNoWriteWithOneCopy(t *testing.T) {
	r := start(t, setup{copies: 2})
	r.PFS("layout", "set", "--min-copies", "2", r.mount.Dir)
	r.create("f", 2)
	impatient := r.Mount("--timeout", "2s")
	r.away(2, kill)
	expect.Text(t, r.Try(r.dd(impatient.Path("f00"), 0, r.random(kib), "notrunc,fsync")...).Stderr, eio)
	r.wantAll()
	r.server(2).Start()
	r.overwrite("f01")
	r.wantEachCopy()
}
