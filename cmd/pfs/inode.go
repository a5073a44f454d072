package main

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
)

// findInode returns the cluster and the inode of a path, which leads into a
// mount or else is one of the named cluster.
func findInode(ctx context.Context, cluster cli.ClusterFlags, path string) (_ cli.ClusterFlags, ino uint64, err error) {
	if mounted, err := inMount(path); err != nil {
		return cluster, 0, err
	} else if mounted {
		if cluster.Meta, path, err = client.Resolve(path); err != nil {
			return cluster, 0, err
		}
	}
	err = inCluster(ctx, cluster, path, func(c *client.Client) error {
		info, err := c.Stat(ctx, path)
		if err == nil {
			ino = info.Sys().(*syscall.Stat_t).Ino
		}
		return err
	})
	return cluster, ino, err
}
