// Package systemd tells systemd what it must know of a daemon. Without systemd it does nothing.
package systemd

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/unit"
	"github.com/coreos/go-systemd/v22/util"
	godbus "github.com/godbus/dbus/v5"
	"go.uber.org/zap"
)

// Ready ends the start of a service of Type=notify. Only the first call counts.
func Ready(log *zap.Logger) {
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		log.Warn("cannot tell systemd that the start is complete", zap.Error(err))
	}
}

// EnterScope moves a process that is about to mount on dir, as root, to a unit of
// its own. Left where it began, it would end with a login session, or be stopped at
// shutdown before the programs that use it or after the servers that it needs.
//
// Units stop in reverse: the mount's users, the mount, this one, and then this
// machine's servers, which come before pfsd.target, and its network. With netdev it
// returns only once those of them that are starting have started.
func EnterScope(ctx context.Context, dir string, netdev bool) error {
	if os.Geteuid() != 0 || !util.IsRunningSystemd() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	conn, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	before, mode := []string{"remote-fs.target"}, "ignore-dependencies"
	// Any other mount counts as local, and so comes before the network and the servers: a cycle.
	if netdev {
		before, mode = append(before, unit.UnitNamePathEscape(dir)+".mount"), "fail"
	}
	done := make(chan string, 1)
	_, err = conn.StartTransientUnitContext(ctx, fmt.Sprintf("pfsmount-%d.scope", os.Getpid()), mode, []dbus.Property{
		dbus.PropDescription("pfsmount for " + dir),
		dbus.PropPids(uint32(os.Getpid())),
		dbus.PropAfter("pfsd.target", "network.target", "network-online.target"),
		dbus.PropBefore(before...),
		{Name: "CollectMode", Value: godbus.MakeVariant("inactive-or-failed")},
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("systemd's job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
