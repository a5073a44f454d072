package settings

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/auth"
)

func TestAddr(t *testing.T) {
	for typed, want := range map[string]string{
		"head": "head:3334", " Head:99\r\n": "head:99", "head:": "head:3334", ":0": ":0", "": ":3334",
		"10.0.0.1": "10.0.0.1:3334", "::1": "[::1]:3334", "[::1]": "[::1]:3334", "[fe80::1%eth0]:7": "[fe80::1%eth0]:7",
	} {
		if got, err := Addr(typed, MetaPort); got != want || err != nil {
			t.Errorf("Addr(%q) = %q, %v, want %q", typed, got, err, want)
		}
	}
	for _, typed := range []string{"3334", "head:65536", "head:-1", "head:x", "tcp://head:1", "tcp://head", "a:1,b:1", "a b", "/mnt/pfs", "[::1"} {
		if got, err := Addr(typed, MetaPort); err == nil {
			t.Errorf("Addr(%q) = %q, want an error", typed, got)
		}
	}
}

func savedKey(t *testing.T) (auth.Key, string) {
	t.Helper()
	key, path := auth.Generate(), filepath.Join(t.TempDir(), "key")
	if err := key.Save(path); err != nil {
		t.Fatal(err)
	}
	return key, path
}

func same(a, b Cluster) bool {
	return a.Addr == b.Addr && a.Key.Verify(b.Key.Sign("test"), "test")
}

func TestArgumentsComeBeforeTheEnvironment(t *testing.T) {
	envKey, envPath := savedKey(t)
	key, path := savedKey(t)
	t.Setenv(MetaVar, "env\r")
	t.Setenv(KeyVar, envPath+"\r")
	if got, err := Find("", ""); err != nil || !same(got, Cluster{"env:3334", envKey}) {
		t.Errorf("from the environment: %v, %v", got, err)
	}
	if got, err := Find("head:1", path); err != nil || !same(got, Cluster{"head:1", key}) {
		t.Errorf("from the arguments: %v, %v", got, err)
	}
}

func TestEmbeddedKeyServesOnlyTheEmbeddedAddress(t *testing.T) {
	configFolder(t)
	key, path := savedKey(t)
	for _, named := range []string{"", "127.0.0.1"} {
		if got, err := (File{}).find(named, "", path); err != nil || !same(got, Cluster{EmbeddedAddr, key}) {
			t.Errorf("find(%q) = %v, %v", named, got, err)
		}
	}
	if _, err := (File{}).find("head", "", path); err == nil || !strings.Contains(err.Error(), "--key") {
		t.Errorf("a named cluster with no key: %v", err)
	}
	if _, err := (File{}).find("", "", path+".none"); err == nil || !strings.Contains(err.Error(), "pfsmount") {
		t.Errorf("no cluster at all: %v", err)
	}
}
