package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

var (
	helpCommands = regexp.MustCompile(`(?m)^  ([a-z][a-z0-9-]*) +[A-Z]`)
	helpFlags    = regexp.MustCompile(`(?m)^  (?:(-\w),|   ) --([a-z0-9-]+)`)
	quotedWord   = regexp.MustCompile(`"([a-z0-9_=-]+)"`)
)

// programs is a folder with the commands.
type programs string

func (p programs) command(words ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(string(p), words[0]), words[1:]...)
	cmd.Env = []string{"PFS_CONFIG=" + os.DevNull}
	return cmd
}

func (p programs) help(t *testing.T, command ...string) string {
	out, err := p.command(slices.Concat(command, []string{"--help"})...).Output()
	expect.NoError(t, err)
	return string(out)
}

func TestPrograms(t *testing.T) {
	dir := t.TempDir()
	build := exec.Command("go", "build", "-C", *from, "-buildvcs=false", "-ldflags=-w", "-o", dir+"/", "./cmd/...")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	expect.NoError(t, os.Symlink("pfsmount", filepath.Join(dir, "mount.pfs")))
	load(t, 0, module+"...") // so that a change to any package is not answered from the test cache
	p := programs(dir)
	t.Run("ShortFlagsStay", func(t *testing.T) {
		wantListed(t, "testdata/short-flags.txt",
			slices.Concat(p.shortFlags(t, "pfs"), p.shortFlags(t, "pfsd"), p.shortFlags(t, "pfsmount"), p.shortFlags(t, "mount.pfs"), p.shortFlags(t, "pfscsi")))
	})
	t.Run("MountOptionsStay", func(t *testing.T) { wantListed(t, "testdata/mount-options.txt", p.mountOptions(t)) })
}

// shortFlags lists those of a command and of all below it, each with its meaning.
func (p programs) shortFlags(t *testing.T, command ...string) (lines []string) {
	help := p.help(t, command...)
	for _, flag := range helpFlags.FindAllStringSubmatch(help, -1) {
		if flag[1] != "" {
			lines = append(lines, strings.Join(command, " ")+" "+flag[1]+" is --"+flag[2])
		}
	}
	for _, sub := range helpCommands.FindAllStringSubmatch(help, -1) {
		if sub[1] != "help" && sub[1] != "completion" {
			lines = append(lines, p.shortFlags(t, slices.Concat(command, sub[1:])...)...)
		}
	}
	return lines
}

// mountOptions lists the options that mount.pfs takes, out of every word that might be one.
func (p programs) mountOptions(t *testing.T) (lines []string) {
	source, err := os.ReadFile(filepath.Join(*from, "internal/settings/mountopt/mountopt.go"))
	expect.NoError(t, err)
	candidates := []string{"remount"}
	for _, word := range quotedWord.FindAllStringSubmatch(string(source), -1) {
		candidates = append(candidates, word[1])
	}
	for _, flag := range helpFlags.FindAllStringSubmatch(p.help(t, "pfsmount"), -1) {
		if flag[2] != "help" && flag[2] != "version" {
			candidates = append(candidates, flag[2]+"=VALUE")
		}
	}
	// With --fake the helper checks its arguments, and dials and mounts nothing.
	dir := t.TempDir()
	return slices.DeleteFunc(candidates, func(option string) bool {
		return p.command("mount.pfs", "--fake", "127.0.0.1", dir, "-o", option).Run() != nil
	})
}
