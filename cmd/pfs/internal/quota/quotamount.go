package quota

import (
	"io"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// get asks the metadata server, or the mount if this user has no key for the cluster.
func (f *quotaFlags) get(cmd *cobra.Command, args []string) error {
	failure := f.run(cmd, args, admin.GetQuota)
	if failure == nil {
		return nil
	}
	at, err := locate.Cluster(f.cluster, args)
	if err != nil || !at.NeedsMount(failure) {
		return failure
	}
	asked := &wire.QuotaCommand{Folders: len(args) > 0}
	if asked.Pool, err = poolFlag(cmd, f.pool); err != nil {
		return err
	}
	if f.named(cmd, args) > len(args) {
		if _, asked.Owner, err = f.subject(cmd, args); err != nil {
			return err
		}
	}
	var quotas []*wire.Quota
	c := &wire.Command{Kind: &wire.Command_Quota{Quota: asked}}
	err = at.ThroughMount(cmd.Context(), c, func(output io.Reader) (err error) {
		quotas, err = admin.ReadOutput[wire.Quota](output)
		return err
	})
	if err != nil {
		return err
	}
	opened := strings.TrimSuffix(at.Name, string(c.Path))
	for _, q := range quotas {
		if q.Folder != 0 {
			q.Path = []byte(path.Join(opened, string(q.Path)))
		}
	}
	return printQuotas(cmd.OutOrStdout(), quotas, f.asJSON)
}
