package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/server"
)

// wantsEmbedded decides between a named cluster and an embedded one. Where flags
// ask for both, what was typed comes before the environment and the config file.
func (f *flags) wantsEmbedded(set *pflag.FlagSet) (bool, error) {
	if f.takeOver && f.predecessor != nil {
		return f.isEmbedded, nil
	}
	named := settings.Meta(f.cluster.Meta)
	typed := cli.Typed(set, "dir") || cli.Typed(set, "listen")
	switch {
	case named == "" && cli.Typed(set, "key"):
		return false, errors.New("--key is for a named cluster: add --meta, or leave it out to run an embedded one")
	case named == "" || f.embedded.Dir == "" && f.embedded.Listen == "":
		return named == "", nil
	case typed == cli.Typed(set, "meta"):
		return false, fmt.Errorf("--dir and --listen are for an embedded cluster, but %s is named: leave out either", named)
	}
	return typed, nil
}

// claimPatience is how long the data folder and the port are waited for. A daemon that was restarted
// just before its mount was unmounted has them for a moment.
const claimPatience = 3 * time.Second

// An embedded cluster logs only warnings as it starts and stops, so that a recovery shows and routine doesn't.
type embedded struct {
	*server.Embedded
	level zap.AtomicLevel
}

func startEmbedded(ctx context.Context, c server.EmbeddedConfig, log *zap.Logger) (*embedded, error) {
	c.RootUID, c.RootGID = invoker("SUDO_UID", os.Getuid()), invoker("SUDO_GID", os.Getgid())
	e := &embedded{level: zap.NewAtomicLevelAt(zap.WarnLevel)}
	c.Log = log.WithOptions(zap.IncreaseLevel(e.level))
	err := whileInUse(ctx, claimPatience, func() (err error) {
		e.Embedded, err = server.StartEmbedded(ctx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	e.level.SetLevel(zap.InfoLevel)
	return e, nil
}

// whileInUse repeats an attempt to get a port or a data folder.
func whileInUse(ctx context.Context, patience time.Duration, attempt func() error) error {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err := attempt(); !errors.Is(err, syscall.EADDRINUSE) || time.Since(began) > patience || ctx.Err() != nil {
			return err
		}
	}
}

// stop may be called on nil.
func (e *embedded) stop() error {
	if e == nil {
		return nil
	}
	e.level.SetLevel(zap.WarnLevel)
	return e.Close()
}

// listenAgain returns the address on which the cluster's clients will find its next start.
func (e *embedded) listenAgain(typed string) string {
	listen, _ := settings.Addr(cmp.Or(strings.TrimSpace(typed), settings.EmbeddedAddr), settings.MetaPort) // both have been listened on
	host, _, _ := net.SplitHostPort(listen)
	_, port, _ := net.SplitHostPort(e.Addr())
	return net.JoinHostPort(host, port)
}

// checkApart refuses a mount that would hide the servers' own data from them.
func checkApart(data, mountPoint string) error {
	data, err := paths.Resolve(cmp.Or(data, settings.EmbeddedDir()))
	if err != nil {
		return err
	}
	if mountPoint, err = paths.Resolve(mountPoint); err != nil {
		return err
	}
	if paths.Within(data, mountPoint) || paths.Within(mountPoint, data) {
		return fmt.Errorf("the mount point %s and the data folder %s must be apart: choose another, or give --dir", mountPoint, data)
	}
	return nil
}

// invoker returns the id of the person who ran the command, under sudo too.
func invoker(variable string, own int) uint32 {
	if id, err := strconv.ParseUint(os.Getenv(variable), 10, 32); err == nil && os.Getuid() == 0 {
		return uint32(id)
	}
	return uint32(own)
}
