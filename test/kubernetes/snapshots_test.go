package kubernetes

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (r *rig) snapshot(name, volume string) string {
	r.t.Helper()
	return persist(r.t, func() (*csi.CreateSnapshotResponse, error) {
		return r.controller.CreateSnapshot(r.t.Context(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: volume})
	}).Snapshot.SnapshotId
}

func (r *rig) deleteSnapshot(handle string) error {
	return failure(r.controller.DeleteSnapshot(r.t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: handle}))
}

func restore(name, snapshot string) *csi.CreateVolumeRequest {
	req := claim(name, 0)
	req.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: snapshot}}}
	return req
}

func clone(name, volume string) *csi.CreateVolumeRequest {
	req := claim(name, 0)
	req.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: volume}}}
	return req
}

// everything makes an entry of each kind. The attribute in hex is a file capability.
const everything = `
	mkdir -p d/e closed .snapshots; echo small >d/small; head -c 3000000 /dev/urandom >d/e/large; touch empty closed/f .snapshots/f "$(printf '\377')"
	echo middle | dd of=sparse bs=1M seek=500 status=none; truncate -s 1G sparse; truncate -s 1G hollow
	ln d/small hard; ln d/small d/e/hard; ln -s /shared abs; ln -s nowhere dangling; ln -P abs abs2; mkfifo pipe; mknod null c 1 3
	echo true >program; chown 5:6 program d pipe .; chown -h 7:8 abs; chmod 6755 program; chmod 0 closed; chmod 3751 .
	setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 program
	setfattr -n user.origin -v here d d/small; setfattr -n trusted.x -v y .
	setfacl -m u:77:r d/e/large pipe; setfacl -d -m g:88:rwx d .
	touch -h -d '2001-02-03 04:05:06.789' d d/small abs hollow`

// describe lists all that a copy must keep, but for the content of the two files of 1 GiB.
const describe = `
	find . -printf '%p %y %m %U %G %n %T@ %l' \( -type d -printf '\n' -o -printf ' %s\n' \) | LC_ALL=C sort
	find . -print0 | LC_ALL=C sort -z | xargs -0 getfattr -h -d -e hex -m '^(user.origin|trusted|security|system)'
	cksum d/small d/e/large program; dd if=sparse bs=1M skip=499 count=3 status=none | cksum; stat -c %t:%T null`

func TestCopiesKeepEverything(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "setfattr")
	testenv.Program(t, "setfacl")
	r := start(t)
	r.sh(r.admin.Dir, "mkdir shared")
	v := r.create(claim("v", 16*mib))
	pod := r.use(v)
	r.sh(pod, everything)
	want := r.sh(pod, describe)
	expect.Text(t, want, "security.capability", "system.posix_acl_default", "user.origin", "trusted.x")
	s, cloned := r.snapshot("s", v), r.create(clone("cloned", v))
	r.sh(pod, "echo later >d/small; rm -r d/e; touch new")

	req := restore("restored", s)
	req.Parameters = map[string]string{"copies": "2"}
	restored := r.create(req)
	for _, handle := range []string{restored, cloned} {
		copied := r.use(handle)
		expect.Equal(t, "the access time", r.sh(copied, "stat -c %X hollow"), r.sh(copied, "stat -c %Y hollow"))
		expect.Equal(t, handle, r.sh(copied, describe), want)
		if bytes, _ := r.usage(handle, copied); bytes.Total != 16*mib || bytes.Used < 3000000 || bytes.Used > 6*mib {
			t.Errorf("%s has the usage %v", handle, bytes)
		}
	}
	expect.Text(t, r.sh(r.use(restored), "pfs layout get --json d/e/large"), `"copies": 2`)
	expect.Equal(t, "the target of a link", r.sh(r.admin.Dir, "stat -c '%a %u' shared"), "755 0\n")
	expect.Equal(t, "snapshots", r.names("kubernetes/volumes/v/.snapshots"), "csi-s")

	small := restore("small", s)
	small.CapacityRange.LimitBytes = mib
	refused(t, failure(r.controller.CreateVolume(t.Context(), small)), codes.OutOfRange, "16777216")
}

func TestSnapshotsOutliveTheirVolume(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", mib))
	pod := r.use(v)
	r.sh(pod, "echo first >f")
	first := r.snapshot("first", v)
	r.sh(pod, "echo second >f")
	second := r.snapshot("second", v)
	expect.Text(t, r.as("0", "0", pod, "pfs snapshot delete . csi-first").Stderr, "no snapshot")
	expect.NoError(t, r.unpublish(v, pod))
	expect.NoError(t, r.delete(v))
	refused(t, r.tryPublish(r.forPod(v)), codes.NotFound, "no folder")
	refused(t, failure(r.controller.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "third", SourceVolumeId: v})), codes.NotFound, "no volume")

	expect.Equal(t, "a repeated call", r.snapshot("first", v), first)
	list, err := r.controller.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{SourceVolumeId: v})
	expect.NoError(t, err)
	expect.Equal(t, "listed", len(list.Entries), 2)
	expect.File(t, r.admin.Path("kubernetes/snapshots/first/f"), []byte("first\n"))
	expect.NoError(t, r.deleteSnapshot(second))
	req := restore("restored", first)
	restored := r.create(req)

	for range 2 {
		expect.NoError(t, r.deleteSnapshot(first))
	}
	expect.Equal(t, "a repeated call with its source gone", r.create(req), restored)
	expect.File(t, r.use(restored)+"/f", []byte("first\n"))
	expect.Equal(t, "volumes", r.names("kubernetes/volumes"), "restored")
	expect.Equal(t, "snapshots", r.names("kubernetes/snapshots"), "")
}

// A controller that is killed between two steps leaves what this test makes by hand.
func TestCallsFinishWhatAKilledOneHasLeft(t *testing.T) {
	t.Parallel()
	r := startWithoutNode(t)
	source := r.create(claim("source", mib))
	r.create(clone("halfCloned", source))
	halfDeleted := r.create(claim("halfDeleted", mib))
	r.sh(r.admin.Path("kubernetes"), `
		ln -s ../volumes/source/.snapshots/csi-linked/data snapshots/linked; ln -s ../volumes/source/.snapshots/csi-lost/data snapshots/lost
		for name in unsynced unwanted; do
			ln -s ../volumes/source/.snapshots/csi-$name/data snapshots/.$name; pfs snapshot create volumes/source csi-$name
		done
		cd volumes; mkdir bare; touch halfDeleted/data/f halfCloned/data/stale; mv halfDeleted/data halfDeleted/deleted-1
		mv halfCloned/data halfCloned/unfinished-1; pfs snapshot create source clone-halfCloned; touch source/data/fresh`)

	list, err := r.controller.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{})
	expect.NoError(t, err)
	expect.Equal(t, "listed", len(list.Entries), 0)
	r.snapshot("linked", source)
	expect.NoError(t, r.deleteSnapshot("lost@/kubernetes"))
	expect.NoError(t, r.deleteSnapshot("unwanted@/kubernetes"))
	// A snapshot that may not be on disk is taken anew.
	unsynced := r.snapshot("unsynced", source)
	expect.File(t, r.admin.Path("kubernetes/snapshots/unsynced/fresh"), nil)
	expect.NoError(t, r.deleteSnapshot(unsynced))
	expect.NoError(t, r.delete(halfDeleted))
	r.create(claim("bare", mib))
	r.create(clone("halfCloned", source))
	expect.Equal(t, "the parent", r.sh(r.admin.Path("kubernetes"), "ls -A snapshots; cd volumes; echo * */* */*/* source/.snapshots/*"),
		"linked\nbare halfCloned source bare/data halfCloned/data source/data halfCloned/data/fresh source/data/fresh source/.snapshots/csi-linked\n")
}

func TestHalfARestoreIsNeverHandedOut(t *testing.T) {
	t.Parallel()
	r := start(t)
	v := r.create(claim("v", 16*mib))
	want := r.sh(r.use(v), "echo small >a; head -c 4M /dev/urandom >b; cksum *")
	s := r.snapshot("s", v)

	// stall begins a restore whose caller gives up while it waits for the large file.
	stall := func(name string) {
		r.IO[0].Freeze()
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		go func() { _, _ = r.controller.CreateVolume(ctx, restore(name, s)) }()
		cluster.Await(t, "the restore to begin", func() bool {
			copied, _ := filepath.Glob(r.admin.Path("kubernetes/volumes", name, "unfinished-*/a"))
			return len(copied) > 0
		})
		refused(t, failure(r.controller.CreateVolume(t.Context(), restore(name, s))), codes.Aborted, "still at work")
		refused(t, r.deleteSnapshot(s), codes.Aborted, "still at work")
		refused(t, r.tryPublish(r.forPod(name+"@/kubernetes")), codes.NotFound, "no folder")
	}

	stall("slow")
	r.IO[0].Thaw()
	cluster.Await(t, "the restore to end with no caller", func() bool { return r.names("kubernetes/volumes/slow") == "data" })

	stall("killed")
	r.controller.Kill()
	r.IO[0].Thaw()
	r.controller.Start()
	refused(t, r.tryPublish(r.forPod("killed@/kubernetes")), codes.NotFound, "no folder")
	for _, name := range []string{"slow", "killed"} {
		expect.Equal(t, name, r.sh(r.use(r.create(restore(name, s))), "cksum *"), want)
		expect.Equal(t, "its home", r.names("kubernetes/volumes/"+name), "data")
	}
}
