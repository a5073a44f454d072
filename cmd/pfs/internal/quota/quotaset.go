package quota

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// resourceFlags are the flags for the limits on bytes, or for those on files.
type resourceFlags struct {
	// prefix is Lustre's and Linux's word for the resource. plain is a second name for its hard limit.
	prefix, plain string
	parse         func(string) (int64, error)
	examples      string
}

var (
	bytesFlags = resourceFlags{"block", "bytes", units.RAMInBytes, "500G or 1.5TiB"}
	filesFlags = resourceFlags{"inode", "files", units.FromHumanSize, "20000 or 1M"}
)

func quotaSetCommand() *cobra.Command {
	var flags quotaFlags
	cmd := &cobra.Command{
		Use:   "set LIMITS (PATH | -u USER | -g GROUP | -U | -G)",
		Short: "Set the limits of a folder, a user or a group, or the defaults",
		Long: `Set the limits of a folder, a user or a group, or the defaults for users and
groups that have none of their own. A limit that no flag names stays as it is.
Usage may stay above a soft limit for the grace time, and never pass a hard one.
The value none lifts a limit, which leaves a user or a group with the default.
A hard limit of exempt lifts both limits, and keeps the default from applying.

What a folder holds already is counted by the metadata server, while the cluster
is in use. This command waits for that; the count goes on if it is interrupted.
Files can't be renamed or linked into or out of a limited folder, so mv copies them.`,
		Example: `  pfs quota set --user alice --bytes 500G --files 1M
  pfs quota set --group climate -b 8T -B 10T --block-grace 14d
  pfs quota set --default-usr -b 40G -B 50G
  pfs quota set --default-usr --pool ssd --bytes 100G
  pfs quota set --bytes 20T /mnt/pfs/projects/climate`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			req := &wire.SetQuotaRequest{}
			if req.MaxBytes, req.BytesTerms, err = bytesFlags.read(cmd); err != nil {
				return err
			}
			if req.MaxFiles, req.FilesTerms, err = filesFlags.read(cmd); err != nil {
				return err
			}
			if req.BytesTerms == nil && req.FilesTerms == nil {
				return errors.New("no limit was given: use --bytes, --files, or the flags of a soft limit")
			}
			return flags.set(cmd, args, req)
		},
	}
	cmd.Flags().String("bytes", "", "the most disk that one copy of the files may take: a `size` such as 500G, none, or exempt")
	cmd.Flags().String("files", "", "the most files, folders and links: a `number` such as 20000 or 1M, none, or exempt")
	cmd.Flags().StringP("block-hardlimit", "B", "", "the same `size` as --bytes")
	cmd.Flags().StringP("inode-hardlimit", "I", "", "the same `number` as --files")
	cmd.Flags().StringP("block-softlimit", "b", "", "the `size` that may be passed only for the grace time, or none")
	cmd.Flags().StringP("inode-softlimit", "i", "", "the `number` of files that may be passed only for the grace time, or none")
	cmd.Flags().String("block-grace", "", "the grace time for bytes: a `duration` such as 12h or 2w, or default")
	cmd.Flags().String("inode-grace", "", "the grace time for files: a `duration` such as 12h or 2w, or default")
	return flags.add(cmd)
}

// read returns a nil change if none of the flags was given.
func (f resourceFlags) read(cmd *cobra.Command) (hard *int64, change *wire.TermsChange, err error) {
	name, change := f.prefix+"-hardlimit", &wire.TermsChange{}
	if cmd.Flag(f.plain).Changed {
		if cmd.Flag(name).Changed {
			return nil, nil, fmt.Errorf("--%s and --%s are the same limit: give only one", f.plain, name)
		}
		name = f.plain
	}
	if change.Exempt = strings.EqualFold(strings.TrimSpace(cmd.Flag(name).Value.String()), "exempt"); change.Exempt {
		hard = new(int64(0))
	} else if hard, err = limitFlag(cmd, name, f.parse, f.examples); err != nil {
		return nil, nil, err
	}
	if change.Soft, err = limitFlag(cmd, f.prefix+"-softlimit", f.parse, f.examples); err != nil {
		return nil, nil, err
	}
	if change.Grace, err = graceFlag(cmd, f.prefix+"-grace"); err != nil || hard == nil && change.Soft == nil && change.Grace == nil {
		return nil, nil, err
	}
	return hard, change, nil
}

// graceFlag returns nil if the flag was not given, and 0 for the default. As for setquota, a
// bare number is seconds.
func graceFlag(cmd *cobra.Command, name string) (*int64, error) {
	flag := cmd.Flag(name)
	if !flag.Changed {
		return nil, nil
	}
	text := strings.ToLower(strings.Join(strings.Fields(flag.Value.String()), ""))
	if text == "default" {
		return new(int64(0)), nil
	}
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		text += "s"
	}
	grace, err := str2duration.ParseDuration(text)
	if err != nil || grace < time.Second {
		return nil, fmt.Errorf("--%s %q is not a grace time: use at least a second, such as 12h or 2w, or default", name, flag.Value)
	}
	return new(int64(grace)), nil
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
		Use:     "clear (PATH | -u USER | -g GROUP | -U | -G)",
		Short:   "Remove the limits of a folder, a user or a group, or a default",
		Long:    "Remove the limits and grace times of a folder, a user or a group, or a default.\nA user or a group is then held to the default, if there is one.",
		Example: "  pfs quota clear /mnt/pfs/projects/climate",
		RunE: func(cmd *cobra.Command, args []string) error {
			none := new(int64(0))
			unset := &wire.TermsChange{Soft: none, Grace: none, Inherit: true}
			return flags.set(cmd, args, &wire.SetQuotaRequest{MaxBytes: none, MaxFiles: none, BytesTerms: unset, FilesTerms: unset})
		},
	})
}

func (f *quotaFlags) set(cmd *cobra.Command, args []string, req *wire.SetQuotaRequest) error {
	return f.run(cmd, args, func(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
		req.Subject = subject
		return admin.SetQuota(ctx, meta, req)
	})
}
