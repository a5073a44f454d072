package main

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
func usualCluster(flags cli.ClusterFlags) (place, error) {
	if settings.Meta(flags.Meta) == "" {
		if here, err := locateSoon(flags, currentFolder); here.mounted || errors.Is(err, errSilentMount) {
			return here, err
		}
	}
	return place{typed: clusterPrefix, cluster: flags, name: "/"}, nil
}

// findCluster returns the address and key of the usual cluster.
func findCluster(flags cli.ClusterFlags) (settings.Cluster, error) {
	at, err := usualCluster(flags)
	if err != nil {
		return settings.Cluster{}, err
	}
	return settings.Find(at.cluster.Meta, at.cluster.Key)
}

// sameCluster reports whether two lists of metadata servers have one in common.
func sameCluster(a, b string) bool {
	addrs := func(typed string) []string {
		clean, _ := settings.MetaAddrs(strings.ToLower(typed))
		return strings.FieldsFunc(clean, func(r rune) bool { return r == ',' })
	}
	return slices.ContainsFunc(addrs(a), func(addr string) bool { return slices.Contains(addrs(b), addr) })
}

// locateCluster is locate for a command that shows a cluster, and whose path may be left out.
func locateCluster(flags cli.ClusterFlags, args []string) (place, error) {
	if len(args) > 0 {
		return locateSoon(flags, args[0])
	}
	// A mount of the usual cluster can stand in for a key.
	if here, _, _ := client.Resolve(currentFolder); flags.Meta == "" && sameCluster(here, settings.Meta("")) {
		return locateSoon(flags, currentFolder)
	}
	return usualCluster(flags)
}

// locateSoon is locate, but gives up on a mount that does not answer.
func locateSoon(flags cli.ClusterFlags, typed string) (place, error) {
	var at place
	done := make(chan error, 1)
	go func() {
		var err error
		at, err = locate(flags, typed)
		done <- err
	}()
	select {
	case err := <-done:
		return at, err
	case <-time.After(mountPatience):
		return place{}, place{typed: typed}.explain(errSilentMount)
	}
}
