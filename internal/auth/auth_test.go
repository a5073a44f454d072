package auth

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func keyFile(t *testing.T, name, text string, mode fs.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSaveNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	path, key := filepath.Join(dir, "key"), Generate()
	if err := key.Save(path); err != nil {
		t.Fatal(err)
	}
	if err := Generate().Save(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("second Save: %v", err)
	}
	if got, err := Load(path); err != nil || got.text() != key.text() {
		t.Errorf("Load gives another key, or %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestKeySurvivesEditors(t *testing.T) {
	key := Generate()
	line := strings.TrimSpace(key.text())
	for _, text := range []string{
		line, line + "\n\n", line + "\r\n", "\ufeff" + line + "\r\n", " \t" + line + "  ",
		strings.ToUpper(line), line[:72] + "\n" + line[72:],
	} {
		if got, err := Load(keyFile(t, "key", text, 0o400)); err != nil || got.text() != key.text() {
			t.Errorf("%q gives another key, or %v", text, err)
		}
	}
}

func TestAnyChangedOrMissingCharacterIsNoticed(t *testing.T) {
	line := strings.TrimSpace(Generate().text())
	for i := range line {
		other := "0"
		if line[i] == '0' {
			other = "1"
		}
		for _, text := range []string{line[:i], line[:i] + line[i+1:], line[:i] + other + line[i+1:]} {
			if _, err := parse(text); err == nil {
				t.Errorf("%q passes for %q", text, line)
			}
		}
	}
}

func TestBadKeyFiles(t *testing.T) {
	line := strings.TrimSpace(Generate().text())
	spaced := keyFile(t, "my key", line, 0o640)
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "none"):       "no such file",
		t.TempDir():                              "is a directory",
		"":                                       "no key file is named",
		keyFile(t, "key", " \n", 0o600):          "is empty",
		keyFile(t, "key", "hello", 0o644):        "holds no pfs key",
		keyFile(t, "key", line[:60], 0o600):      "is damaged",
		keyFile(t, "key", line+line[:40], 0o600): "is damaged",
		keyFile(t, "readable.key", line, 0o604):  "chmod 600 ",
		spaced:                                   "chmod 600 '" + spaced + "'",
	} {
		_, err := Load(path)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), line[20:40]) {
			t.Errorf("Load(%q): %v, want %q and no secret", path, err, want)
		}
	}
}

func TestSignatureIsBoundToKeyPurposeAndParts(t *testing.T) {
	key, a, b := Generate(), []byte("a"), []byte("b")
	signature := key.Sign("p", a, b)
	if !key.Verify(signature, "p", a, b) {
		t.Error("a good signature is refused")
	}
	if Generate().Verify(signature, "p", a, b) || key.Verify(signature, "q", a, b) ||
		key.Verify(signature, "p", []byte("ab"), nil) || key.Verify(nil, "p", a, b) {
		t.Error("a bad signature is accepted")
	}
}

func TestPrintingHidesTheSecret(t *testing.T) {
	if a, b := fmt.Sprintf("%v %+[1]v %[1]x", Generate()), fmt.Sprintf("%v %+[1]v %[1]x", Generate()); a != b {
		t.Errorf("two keys print as %s and %s", a, b)
	}
}

func TestAFixedKeyIgnoresItsFile(t *testing.T) {
	path, next := keyFile(t, "key", Generate().text(), 0o600), Generate()
	following, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	fixed, before := following.Fixed(), following.text()
	if err := next.Replace(path); err != nil {
		t.Fatal(err)
	}
	for _, k := range []Key{following, fixed} {
		k.source.readAt.Add(-2 * int64(reloadInterval))
	}
	if following.text() != next.text() || fixed.text() != before {
		t.Error("only the loaded key should follow its file")
	}
}
