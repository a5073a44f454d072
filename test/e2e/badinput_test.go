package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestBadInputGetsOneLineAndChangesNothing(t *testing.T) {
	t.Parallel()
	testenv.FUSE(t)
	c, other := cluster.Start(t, cluster.Config{Servers: 1}), cluster.Start(t, cluster.Config{Servers: 1})
	m := c.Mount()
	other.IO[0].Stop()
	other.Meta.Stop()

	// Every path that a refused command could change is in the folder "in".
	check(t, os.MkdirAll(c.Path("in", "photos"), 0o755))
	put(t, c.Path("in", "photos", "cat.jpg"), noise(100))
	c.Run("pfs", "keygen", "in/wrong.key")
	c.Run("cp", "-a", other.IO[0].Dir, "in/foreign")
	for name, from := range map[string]string{"newer-io": other.IO[0].Dir, "newer-meta": other.Meta.Dir} {
		c.Run("cp", "-a", from, "in/"+name)
		c.Run("sed", "-i", `s/"format": [0-9]*/"format": 999/`, "in/"+name+"/pfs.json")
	}
	free, silent := c.FreeAddr(), c.FreeAddr()
	expand := strings.NewReplacer("$META", c.Addr, "$KEY", c.KeyFile, "$IO", c.IO[0].Addr, "$FREE", free, "$SILENT", silent, "$MOUNT", m.Dir).Replace

	// A folder's mtime moves even when what was made in it is taken away again.
	folderTimes := regexp.MustCompile(`(?m)^(".*" 40\d+ \S+) \d+`)
	state := func(t *testing.T) string {
		return folderTimes.ReplaceAllString(describe(t, c.Path("in")), "$1") + describe(t, m.Dir) + strings.Join(c.Mounts(), "\n")
	}
	before, members := state(t), servers(t, c)

	for _, tc := range []struct{ name, command, cause, wayOut string }{
		{"wrong key, mount", "pfsmount --meta $META --key in/wrong.key in/mnt", "another key", "use a copy"},
		{"wrong key, server", "pfsd io --dir in/new --listen $FREE --meta $META --key in/wrong.key", "another key", "use a copy"},
		{"no key", "pfsmount --meta $META in/mnt", "no key", "--key"},
		{"missing key", "pfsd meta --dir in/new --listen $FREE --key in/none.key", "in/none.key", "keygen"},
		{"unreachable, mount", "pfsmount --meta $SILENT --key $KEY in/mnt", "cannot reach $SILENT", "check the address"},
		{"an I/O server as --meta", "pfsmount --meta $IO --key $KEY in/mnt", "I/O server", ""},
		{"port in use, meta", "pfsd meta --dir in/new --listen $META --key $KEY", "in use", "listen on another"},
		{"port in use, server", "pfsd io --dir in/new --listen $IO --meta $META --key $KEY", "in use", "listen on another"},
		{"port in use, embedded", "pfsmount --dir in/new --listen $META in/mnt", "in use", "listen on another"},
		{"locked folder, meta", "pfsd meta --dir meta --listen $FREE --key $KEY", "in use by another", "stop that one"},
		{"locked folder, server", "pfsd io --dir io1 --listen $FREE --meta $META --key $KEY", "in use by another", "stop that one"},
		{"another cluster's folder", "pfsd io --dir in/foreign --listen $FREE --meta $META --key $KEY", "another cluster", "check --dir"},
		{"another kind of folder", "pfsd meta --dir in/foreign --listen $FREE --key $KEY", "belongs to an I/O server", "choose another"},
		{"somebody's folder", "pfsmount --dir in/photos --listen $FREE in/mnt", "not empty", "new or empty folder"},
		{"newer format, meta", "pfsd meta --dir in/newer-meta --listen $FREE --key $KEY", "format 999", "upgrade"},
		{"newer format, server", "pfsd io --dir in/newer-io --listen $FREE --meta $META --key $KEY", "format 999", "upgrade"},
		{"short session", "pfsd meta --dir in/new --listen $FREE --key $KEY --session-timeout 1s", "too short", "at least 2s"},
		{"mounted already", "pfsmount --meta $META --key $KEY $MOUNT", "already mounted", "unmount it"},
		{"mount on a file", "pfsmount --meta $META --key $KEY in/photos/cat.jpg", "not a folder", ""},
		{"data under the mount", "pfsmount --dir in/mnt/data --listen $FREE in/mnt", "must be apart", "--dir"},
		{"unknown option", "pfsmount --meta $META --key $KEY -o fast in/mnt", `"fast"`, "allow_other"},
		{"little memory", "pfsmount --meta $META --key $KEY --memory 1k in/mnt", "--memory", "at least 16MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wantRefusal(t, c.Try(strings.Fields(expand(tc.command))...), expand(tc.cause), tc.wayOut)
			expect.Equal(t, "files and mounts", state(t), before)
		})
	}
	if now := servers(t, c); !slices.Equal(now, members) {
		t.Errorf("the servers were %v, and now are %v", members, now)
	}
}

// Not parallel: a new mount namespace would keep other tests' mounts alive.
func TestNoFuseDevice(t *testing.T) {
	testenv.Root(t)
	box := cluster.NewSandbox(t)
	r := box.Try(testenv.Program(t, "unshare"), "--mount", "sh", "-ec",
		"mount -t tmpfs none /dev; : >/dev/null; exec pfsmount --dir data --listen "+box.FreeAddr()+" mnt")
	wantRefusal(t, r, "no /dev/fuse", "modprobe fuse")
	wantMissing(t, box.Path("data"))
	wantMissing(t, box.Path("mnt"))
}

func TestKeyIsPrivateAndSurvivesAnEditor(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	check(t, os.Remove(c.KeyFile))
	c.Run("pfs", "keygen", c.KeyFile)
	expect.Equal(t, "mode", lstat(t, c.KeyFile).Mode&0o777, 0o600)
	c.Meta.Start()
	text, err := os.ReadFile(c.KeyFile)
	check(t, err)
	check(t, os.WriteFile(c.Path("saved.key"), []byte("\ufeff"+strings.TrimSpace(string(text))+" \r\n\r\n"), 0o600))
	c.Run("pfs", "df", "--meta", " "+c.Addr+"\n", "--key", "saved.key")
}
