package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/settings"
)

// daemon has two commands with the same flags, and prints them.
func daemon() *cobra.Command {
	root := &cobra.Command{Use: "pfsd"}
	for _, name := range []string{"io", "meta"} {
		var cluster ClusterFlags
		cmd := &cobra.Command{Use: name}
		dir, replace := cmd.Flags().String("dir", "", "a `folder`"), cmd.Flags().Int("replace", 0, "")
		cluster.Add(cmd.Flags())
		cmd.Run = func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "dir=%s typed=%v replace=%d meta=%s", *dir, Typed(cmd.Flags(), "dir"), *replace, settings.Meta(cluster.Meta))
		}
		root.AddCommand(cmd)
	}
	return root
}

func TestWhereFlagsComeFrom(t *testing.T) {
	const usual = "meta = 'top'\n[pfsd.io]\ndir = '/file'\nmeta = 'section'\n[pfsmount]\nmemory = '1G'"
	for _, c := range []struct{ file, env, args, want string }{
		{usual, "", "io", "dir=/file typed=false replace=0 meta=section"},
		{usual, "PFS_IO_DIR=/env", "meta", "dir= typed=false replace=0 meta=top"},
		{usual, "PFS_IO_DIR=/env\r", "io", "dir=/env typed=false"},
		{usual, "PFS_IO_DIR=/env", "io --dir /typed", "dir=/typed typed=true"},
		{usual, "PFS_META=env", "io", "meta=env"},
		{usual, "PFS_IO_REPLACE=2", "io", "replace=2"},
		{usual, "PFS_IO_REPLACE=two", "io", `PFS_IO_REPLACE: invalid argument "two"`},
		{"pfsd.io.dir = 'disk'", "", "io", "dir=HERE/disk"},
		{"pfsd.io.dir = '~/disk'", "HOME=/home/u", "io", "dir=/home/u/disk"},
		{"pfsd.io.dri = 'x'", "", "meta", `unknown key "dri" in [pfsd.io]`},
		{"pfsd.oi.dir = 'x'", "", "meta", "unknown section [pfsd.oi]"},
		{"[pfsd.oi]", "", "meta", "unknown section [pfsd.oi]; a section is named after a command: see pfsd --help"},
		{"[pfs.key.isue]", "", "meta", "unknown section [pfs.key.isue]"},
		{"[pfsd.io.dir]", "", "meta", "unknown section [pfsd.io.dir]"},
		{"pfsmount.memroy = 1", "", "io", `unknown key "memroy" in [pfsmount]`},
		{"pfs.fsck.repair = true", "", "io", "--repair or PFS_FSCK_REPAIR"},
		{"pfsd.dir = 'x'", "", "io", `unknown key "dir" in [pfsd]`},
		{"pfsd.io.replace = 2", "", "io", "would act at every run"},
		{"pfs.upgrade.finish = true", "", "io", "would act at every run"},
		{"pfs.remove.yes = true", "", "io", "would act at every run"},
		{"pfs.recover.in-place = true", "", "io", "would act at every run"},
		{"pfs.recover.ignore-down = true", "", "io", "would act at every run"},
		{"pfs.quarantine.purge.dry-run = true", "", "io", "would act at every run"},
		{"broken", "", "io --help", "as PFS_IO_DIR is for --dir"},
		{"broken", "", "--version", "pfsd version "},
	} {
		t.Run("", func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			t.Setenv(settings.ConfigVar, "/overridden")
			t.Setenv(settings.MetaVar, "")
			if name, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv(name, value)
			}
			root, out := daemon(), new(strings.Builder)
			root.SetOut(out)
			root.SetErr(out)
			root.SetArgs(append(strings.Fields(c.args), "--config", path))
			Run(t.Context(), root)
			if !strings.Contains(out.String(), strings.ReplaceAll(c.want, "HERE", dir)) {
				t.Errorf("%q gave %q", c, out)
			}
		})
	}
}
