package locate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
)

// currentFolder is "." without the check of permissions, which in a mount would wait
// for the very servers that are being asked about.
const currentFolder = "/proc/self/cwd"

const mountPatience = 10 * time.Second

var errSilentMount = fmt.Errorf("the mount has not answered in %v: pfsmount is stuck, or waits for its cluster; pfs status --meta ADDRESS asks the cluster itself", mountPatience)

// usualCluster returns the cluster that every command means without a path in a mount.
// The current folder's mount comes after the settings, and before the embedded cluster.
func usualCluster(flags cli.ClusterFlags) (Place, error) {
	if settings.Meta(flags.Meta) == "" {
		if here, err := locateSoon(flags, currentFolder); here.Mounted || errors.Is(err, errSilentMount) {
			return here, err
		}
	}
	return Place{Typed: ClusterPrefix, Cluster: flags, Name: "/"}, nil
}

// FindCluster returns the address and key of the usual cluster.
func FindCluster(flags cli.ClusterFlags) (settings.Cluster, error) {
	at, err := usualCluster(flags)
	if err != nil {
		return settings.Cluster{}, err
	}
	return settings.Find(at.Cluster.Meta, at.Cluster.Key)
}

// SameCluster reports whether two lists of metadata servers have one in common.
func SameCluster(a, b string) bool {
	addrs := func(typed string) []string {
		clean, _ := settings.MetaAddrs(strings.ToLower(typed))
		return strings.FieldsFunc(clean, func(r rune) bool { return r == ',' })
	}
	return slices.ContainsFunc(addrs(a), func(addr string) bool { return slices.Contains(addrs(b), addr) })
}

// Cluster is [Path] for a command that shows a cluster, and whose path may be left out.
func Cluster(flags cli.ClusterFlags, args []string) (Place, error) {
	if len(args) > 0 {
		return locateSoon(flags, args[0])
	}
	// A mount of the usual cluster can stand in for a key.
	if here, _, _ := client.Resolve(currentFolder); flags.Meta == "" && SameCluster(here, settings.Meta("")) {
		return locateSoon(flags, currentFolder)
	}
	return usualCluster(flags)
}

// locateSoon is [Path], but gives up on a mount that does not answer.
func locateSoon(flags cli.ClusterFlags, typed string) (Place, error) {
	var at Place
	done := make(chan error, 1)
	go func() {
		var err error
		at, err = Path(flags, typed)
		done <- err
	}()
	select {
	case err := <-done:
		return at, err
	case <-time.After(mountPatience):
		return Place{}, Place{Typed: typed}.Explain(errSilentMount)
	}
}
