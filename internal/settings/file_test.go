package settings

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/pfs/pfs/internal/auth"
)

// configFolder gives the test an empty config folder, and no other settings.
func configFolder(t *testing.T) string {
	for _, name := range []string{MetaVar, KeyVar, ConfigVar} {
		t.Setenv(name, "")
	}
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	dir := filepath.Join(home, "pfs")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return dir
}

func configure(t *testing.T, text string) (dir string) {
	dir = configFolder(t)
	if err := os.WriteFile(filepath.Join(dir, "pfs.toml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	const clean = "meta = \"a,b\"\n[pfsd.io]\nfailure-domain = \"é\"\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := map[string]string{"meta": "a,b", "pfsd.io.failure-domain": "é"}
	for _, text := range []string{
		clean, wide, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"),
		"  Meta=['a', ' b']\n[PFSD]\nio.Failure_Domain = 'é '",
	} {
		configure(t, text)
		if f, err := Load(); err != nil || !maps.Equal(f.Values, want) {
			t.Errorf("%q gave %v, %v", text, f.Values, err)
		}
	}
}

func TestMistakesInTheFileAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`mtea = "head"`:                    `unknown key "mtea"`,
		`dir = "/srv"`:                     `unknown key "dir"`,
		"[mount]":                          `unknown section "mount"`,
		"\nmeta = head:3334":               "line 2",
		"meta = 'a'\rkey = 'b'":            "line 1 ends with a carriage return",
		"```toml\nmeta = 'a'\n```":         "line 1 is a code fence",
		"\r\nmeta =\u00a0'a'\r\n":          "line 2 has a no-break space",
		"meta = “a”":                       "line 1 has curly quotes",
		"meta = 'a'\nMETA = 'b'":           "meta is set twice",
		"[[pfsd.io]]\ndir = 'a'":           "pfsd.io must be",
		strings.Repeat("#", maxFileSize+1): "larger than",
	} {
		dir := configure(t, text)
		if _, err := Find("", ""); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%.40q gave %v, want %s", text, err, want)
		}
	}
	t.Setenv(ConfigVar, "/no/such.toml")
	if _, err := Find("", ""); err == nil || !strings.Contains(err.Error(), "/no/such.toml: no such file") {
		t.Errorf("a missing file that is named: %v", err)
	}
}

func TestWhichKeyIsFound(t *testing.T) {
	dir := configure(t, "meta = 'head'\nkey = 'named.key'")
	named, own := auth.Generate(), auth.Generate()
	for name, key := range map[string]auth.Key{"named.key": named, "user.key": own} {
		if err := key.Save(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Find("", ""); err != nil || !same(got, Cluster{"head:3334", named}) {
		t.Errorf("with the user's file: %v, %v", got, err)
	}
	embedded, embeddedPath := savedKey(t)
	system := File{Path: SystemFile, Values: map[string]string{"meta": "head", "key": "cluster.key"}}
	for addr, want := range map[string]Cluster{"": {"head:3334", own}, "127.0.0.1": {EmbeddedAddr, embedded}} {
		if got, err := system.find(addr, "", embeddedPath); err != nil || !same(got, want) {
			t.Errorf("%q with the machine's file: %v, %v", addr, got, err)
		}
	}
	t.Setenv(MetaVar, "env")
	t.Setenv(KeyVar, embeddedPath)
	if got, err := Find("", ""); err != nil || !same(got, Cluster{"env:3334", embedded}) {
		t.Errorf("with the environment: %v, %v", got, err)
	}
}

func TestLabelsThatLookTheSameAreTheSame(t *testing.T) {
	for _, typed := range []string{"Gebäude 1", " Gebäude\u00a01\n", "Geba\u0308ude 1"} {
		if got := Label(typed); got != "Gebäude 1" {
			t.Errorf("%+q gives %+q", typed, got)
		}
	}
}
