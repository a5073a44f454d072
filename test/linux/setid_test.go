package linux

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// changeEach makes each change to the files whose names start with that of the change.
const changeEach = `
import ctypes, os, sys
os.chdir(sys.argv[1])
def opened(name): return os.open(name, os.O_WRONLY)
def punch(name): assert ctypes.CDLL(None).fallocate(opened(name), 3, ctypes.c_int64(0), ctypes.c_int64(2)) == 0
changes = {
    "write": lambda name: os.write(opened(name), b"x"),
    "truncate": lambda name: os.truncate(name, 1),
    "extend": lambda name: os.ftruncate(opened(name), 99),
    "empty": lambda name: os.open(name, os.O_WRONLY | os.O_TRUNC),
    "reserve": lambda name: os.posix_fallocate(opened(name), 0, 9999),
    "punch": punch,
    "copy": lambda name: os.copy_file_range(os.open("../source", os.O_RDONLY), opened(name), 4),
    "chgrp": lambda name: os.chown(name, -1, os.getegid()),
    "chown": lambda name: os.chown(name, -1, -1),
}
for name in os.listdir("."):
    changes[name.split(".")[0]](name)
`

const (
	team = 4100
	// netRaw is security.capability as setcap cap_net_raw+p stores it.
	netRaw = "\x00\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

func TestChangesClearSetIDBitsAsLinuxDoes(t *testing.T) {
	testenv.Root(t)
	python := testenv.Program(t, "/usr/bin/python3")
	c, a, b := startTwo(t)
	put(t, a.Path("source"), []byte("data"))
	script := func(folder string) []string { return []string{python, "-c", changeEach, b.Path(folder)} }
	// Each caller has what is left of 06777 and 02666 after a write, and after a change of owner.
	for folder, caller := range map[string]struct {
		command      []string
		write, chown [2]uint32
	}{
		"root":     {script("root"), [2]uint32{0o6777, 0o2666}, [2]uint32{0o777, 0o2666}},
		"member":   {asUser(t, team, script("member")...), [2]uint32{0o777, 0o2666}, [2]uint32{0o777, 0o2666}},
		"outsider": {asUser(t, user, script("outsider")...), [2]uint32{0o777, 0o666}, [2]uint32{0o777, 0o666}},
	} {
		check(t, os.Mkdir(a.Path(folder), 0o755))
		want := map[string]uint32{}
		for _, change := range []string{"write", "truncate", "extend", "empty", "reserve", "punch", "copy", "chgrp", "chown"} {
			for i, mode := range []uint32{0o6777, 0o2666} {
				name := fmt.Sprintf("%s/%s.%o", folder, change, mode)
				put(t, a.Path(name), []byte("data"))
				check(t, errors.Join(os.Chown(a.Path(name), user, team), unix.Chmod(a.Path(name), mode)))
				if want[name] = caller.write[i]; change == "chgrp" || change == "chown" {
					want[name] = caller.chown[i]
				}
			}
			name := folder + "/" + change + ".capable"
			put(t, a.Path(name), []byte("data"))
			check(t, errors.Join(os.Chown(a.Path(name), user, team), unix.Setxattr(a.Path(name), "security.capability", []byte(netRaw), 0)))
			want[name] = 0o644
		}
		c.Run(caller.command...)
		for name, mode := range want {
			for _, path := range []string{b.Path(name), a.Path(name)} {
				expect.Equal(t, "the mode of "+path, fmt.Sprintf("%o", lstat(t, path).Mode&0o7777), fmt.Sprintf("%o", mode))
				expect.Error(t, "the capabilities of "+path, errorOf(unix.Getxattr(path, "security.capability", nil)), unix.ENODATA)
			}
		}
	}

	put(t, a.Path("roots"), nil)
	check(t, unix.Chmod(a.Path("roots"), 0o4755))
	c.Try(asUser(t, user, python, "-c", "import os, sys; os.chown(sys.argv[1], -1, -1)", b.Path("roots"))...)
	expect.Equal(t, "the mode after a stranger's chown that changes nothing", lstat(t, a.Path("roots")).Mode&0o7777, 0o4755)
}

func TestAWriteThroughThePageCacheGoesByTheCallersGroups(t *testing.T) {
	c, a, _ := startTwo(t)
	cached := c.Mount("-o", "shared_mmap=cached")
	for group, want := range map[int]string{team: "2666", user: "666"} {
		name := fmt.Sprint(group)
		put(t, a.Path(name), []byte("data"))
		check(t, errors.Join(os.Chown(a.Path(name), 0, team), unix.Chmod(a.Path(name), 0o2666)))
		c.Run(asUser(t, group, "sh", "-c", `printf D 1<>"$0"`, cached.Path(name))...)
		expect.Equal(t, "the mode after a write from group "+name, fmt.Sprintf("%o", lstat(t, a.Path(name)).Mode&0o7777), want)
		expect.File(t, a.Path(name), []byte("Data"))
	}
}
