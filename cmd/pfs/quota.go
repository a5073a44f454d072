package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

func quotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota",
		Short: "Limit the bytes and files of users and folders",
		Long: `Limit the bytes and files of users and folders. Past a limit, programs get
"Disk quota exceeded". These commands need the cluster key, or for get a user key.

` + pathHelp,
		Example: `  pfs quota set --bytes 20T /mnt/pfs/projects/climate
  pfs quota list`,
	}
	cmd.AddCommand(quotaSetCommand(), quotaClearCommand(), quotaGetCommand(), quotaListCommand())
	return cmd
}

// quotaFlags are those of a command about one user or folder.
type quotaFlags struct {
	cluster cli.ClusterFlags
	user    string
	asJSON  bool
}

func (f *quotaFlags) add(cmd *cobra.Command) *cobra.Command {
	cmd.Args = takes(0, 1)
	cmd.Flags().StringVar(&f.user, "user", "", "the `user`'s name or uid, in place of a path")
	addJSONFlag(cmd, &f.asJSON)
	f.cluster.Add(cmd.Flags())
	return cmd
}

// run prints the quotas that work returns for the subject that was typed.
func (f *quotaFlags) run(cmd *cobra.Command, args []string, work func(context.Context, *rpc.Pool, *wire.QuotaSubject) ([]*wire.Quota, error)) (err error) {
	cluster, subject := f.cluster, &wire.QuotaSubject{}
	switch {
	case (len(args) > 0) == cmd.Flag("user").Changed:
		err = errors.New("name either a folder or, with --user, a user")
	case len(args) > 0:
		var at place
		if at, err = locate(cluster, args[0]); err == nil {
			cluster = at.cluster
			subject.Ino, err = at.inode(cmd.Context())
		}
	default:
		subject.Uid, _, err = findUID(f.user)
	}
	if err != nil {
		return err
	}
	meta, err := dialMeta(cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	quotas, err := work(cmd.Context(), meta, subject)
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is not a folder: only folders and users have quotas", plain(args[0]))
	} else if err != nil {
		return err
	}
	return printQuotas(cmd.OutOrStdout(), quotas, f.asJSON)
}

func (f *quotaFlags) set(cmd *cobra.Command, args []string, bytes, files *int64) error {
	return f.run(cmd, args, func(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
		return admin.SetQuota(ctx, meta, &wire.SetQuotaRequest{Subject: subject, MaxBytes: bytes, MaxFiles: files})
	})
}

func quotaSetCommand() *cobra.Command {
	var flags quotaFlags
	cmd := &cobra.Command{
		Use:   "set [--bytes SIZE] [--files N] (PATH | --user USER)",
		Short: "Set the limits of a folder or a user",
		Long: `Set the limits of a folder or a user. A limit that no flag names stays as it is.

What a folder holds already is counted by the metadata server, while the cluster
is in use. This command waits for that; the count goes on if it is interrupted.
Files can't be renamed or linked into or out of a limited folder, so mv copies them.`,
		Example: `  pfs quota set --user alice --bytes 500G --files 1M
  pfs quota set --bytes 20T /mnt/pfs/projects/climate`,
		RunE: func(cmd *cobra.Command, args []string) error {
			bytes, err := limitFlag(cmd, "bytes", units.RAMInBytes, "500G or 1.5TiB")
			if err != nil {
				return err
			}
			files, err := limitFlag(cmd, "files", units.FromHumanSize, "20000 or 1M")
			if err != nil {
				return err
			}
			if bytes == nil && files == nil {
				return errors.New("no limit was given: use --bytes, --files or both")
			}
			return flags.set(cmd, args, bytes, files)
		},
	}
	cmd.Flags().String("bytes", "", "the most disk that one copy of the files may take: a `size` such as 500G, or none")
	cmd.Flags().String("files", "", "the most files, folders and links: a `number` such as 20000 or 1M, or none")
	return flags.add(cmd)
}

// limitFlag returns nil if the flag was not given, and 0 for no limit.
func limitFlag(cmd *cobra.Command, name string, parse func(string) (int64, error), examples string) (*int64, error) {
	flag := cmd.Flag(name)
	if !flag.Changed {
		return nil, nil
	}
	text := strings.ToLower(strings.Join(strings.Fields(flag.Value.String()), " "))
	if text == "none" || text == "unlimited" || text == "0" {
		return new(int64(0)), nil
	}
	n, err := parse(text)
	if err != nil || n < 1 || n == math.MaxInt64 {
		return nil, fmt.Errorf("--%s %q is not a limit: use one such as %s, or none", name, flag.Value, examples)
	}
	return &n, nil
}

func quotaClearCommand() *cobra.Command {
	var flags quotaFlags
	return flags.add(&cobra.Command{
		Use:     "clear (PATH | --user USER)",
		Short:   "Remove the limits of a folder or a user",
		Example: "  pfs quota clear /mnt/pfs/projects/climate",
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.set(cmd, args, new(int64(0)), new(int64(0)))
		},
	})
}

func quotaGetCommand() *cobra.Command {
	var flags quotaFlags
	return flags.add(&cobra.Command{
		Use:   "get [PATH | --user USER]",
		Short: "Show the usage and limits of a user, or of the folders that hold a path",
		Long: `Show the usage and limits of a user, or of the limited folders that hold a path,
the nearest first. With neither, show those of the key's user, or your own.`,
		Example: `  pfs quota get --key alice.key
  pfs quota get /mnt/pfs/projects/climate/run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !cmd.Flag("user").Changed {
				if err := chooseOwnUser(cmd, flags.cluster); err != nil {
					return err
				}
			}
			return flags.run(cmd, args, func(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
				reply, err := rpc.Call(ctx, meta, wire.GetQuota, subject)
				return reply.GetList(), err
			})
		},
	})
}

func chooseOwnUser(cmd *cobra.Command, flags cli.ClusterFlags) error {
	cluster, err := settings.Find(flags.Meta, flags.Key)
	if err != nil {
		return err
	}
	uid := os.Getuid()
	if u := cluster.Key.User(); u != nil {
		uid = int(u.UID)
	}
	return cmd.Flags().Set("user", strconv.Itoa(uid))
}

func quotaListCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show the usage and limits of all users and limited folders",
		Example: "  pfs quota list --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			meta, err := dialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			quotas, err := admin.Quotas(cmd.Context(), meta)
			if err != nil {
				return err
			}
			return printQuotas(cmd.OutOrStdout(), quotas, asJSON)
		},
	}
	addJSONFlag(cmd, &asJSON)
	cluster.Add(cmd.Flags())
	return cmd
}
