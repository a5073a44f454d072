// Package settings holds the defaults that the commands and client.Dial share.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"

	"github.com/pfs/pfs/internal/auth"
)

// The environment variables that stand in for --meta and --key.
const (
	MetaVar = "PFS_META"
	KeyVar  = "PFS_KEY"
)

// EmbeddedAddr is where the embedded cluster listens by default.
const EmbeddedAddr = "127.0.0.1:3334"

// EmbeddedDir returns the default folder of this user's embedded cluster.
func EmbeddedDir() string {
	if os.Geteuid() == 0 {
		return "/var/lib/pfs"
	}
	return filepath.Join(xdg.DataHome, "pfs")
}

// EmbeddedKeyFile returns the path of the key of the embedded cluster in dir.
func EmbeddedKeyFile(dir string) string { return filepath.Join(dir, "cluster.key") }

// Meta returns addr, or else what the environment says. It is empty if no
// cluster is named.
func Meta(addr string) string {
	return cmp.Or(strings.TrimSpace(addr), strings.TrimSpace(os.Getenv(MetaVar)))
}

// KeyFile returns path, or else what the environment says. It may be empty.
func KeyFile(path string) string {
	return cmp.Or(path, strings.TrimSpace(os.Getenv(KeyVar)))
}

// A Cluster is what it takes to reach a metadata server.
type Cluster struct {
	// Addr has commas between the addresses of servers that stand by for each other.
	Addr string
	Key  auth.Key
}

// Find returns the cluster that addr and keyFile name. An empty one is taken
// from the environment. With no address anywhere it is the embedded cluster's,
// and that address needs no key to be named.
func Find(addr, keyFile string) (Cluster, error) {
	return find(Meta(addr), KeyFile(keyFile), EmbeddedKeyFile(EmbeddedDir()))
}

func find(named, keyFile, embeddedKeyFile string) (Cluster, error) {
	addr, err := MetaAddrs(cmp.Or(named, EmbeddedAddr))
	if err != nil {
		return Cluster{}, err
	}
	if keyFile != "" {
		key, err := auth.Load(keyFile)
		return Cluster{addr, key}, err
	}
	if addr == EmbeddedAddr {
		if key, err := auth.Load(embeddedKeyFile); !errors.Is(err, fs.ErrNotExist) {
			return Cluster{addr, key}, err
		}
	}
	if named == "" {
		return Cluster{}, fmt.Errorf("no cluster is named, and this user has no embedded one (no %s); start one with pfsmount, or give --meta and --key (%s and %s)",
			embeddedKeyFile, MetaVar, KeyVar)
	}
	return Cluster{}, fmt.Errorf("no key is named for the cluster at %s; give its key file with --key or %s", addr, KeyVar)
}
