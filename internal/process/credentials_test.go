package process

import (
	"fmt"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestCredentialsMustAgreeWithTheRequest(t *testing.T) {
	const all, none = "CapEff:\t000001ffffffffff\n", "CapEff:\t0000000000000000\n"
	const user, root = "Uid:\t1\t2\t3\t7\nGid:\t1\t2\t3\t8\n", "Uid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t8\n"
	for name, c := range map[string]struct {
		text status
		uid  uint32
		want string
	}{
		"several groups":             {user + "Groups:\t5 8 9 \n" + none, 7, "7 [8 5 9] false"},
		"no other group":             {user + "Groups:\t \n" + none, 7, "7 [8] false"},
		"a name like a field":        {"Name:\tx\\nGroups: 0\n" + user + "Groups:\t5\n" + none, 7, "7 [8 5] false"},
		"a user with capabilities":   {user + "Groups:\n" + all, 7, "7 [8] false"},
		"root":                       {root + "Groups:\n" + all, 0, "0 [8] true"},
		"root without capabilities":  {root + "Groups:\n" + none, 0, "0 [8] false"},
		"another uid":                {user + "Groups:\n", 2, "refused"},
		"no groups":                  {user, 7, "refused"},
		"groups that make no sense":  {user + "Groups:\t-1\n", 7, "refused"},
		"a status that is cut short": {"Uid:\t7\nGid:\t8\nGroups:\n", 7, "refused"},
	} {
		got := "refused"
		if found, err := c.text.credentials(c.uid, 8); err == nil {
			got = fmt.Sprint(found.Uid, found.Gids, found.Privileged)
		}
		expect.Equal(t, name, got, c.want)
	}
}

func TestCredentialsOfARealThread(t *testing.T) {
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	c, err := Credentials(uint32(os.Getpid()), uid, gid)
	expect.NoError(t, err)
	expect.Equal(t, "the ids", [2]uint32{c.Uid, c.Gids[0]}, [2]uint32{uid, gid})
	_, err = Credentials(0, uid, gid)
	expect.Error(t, "a thread of another PID namespace", err, errElsewhere)
}
