// Package settings finds the cluster for the commands and client.Dial: in their
// arguments, then the environment, then the config file.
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

// The environment variables that stand in for --meta, --key and --config.
const (
	MetaVar   = "PFS_META"
	KeyVar    = "PFS_KEY"
	ConfigVar = "PFS_CONFIG"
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

// Env returns a variable of the environment. An empty one counts as not set.
func Env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Meta returns addr, or else what the environment or the config file says. It is
// empty if no cluster is named. It is for the commands, which do not start with a
// config file that they can't read.
func Meta(addr string) string {
	f, _ := Load()
	return cmp.Or(strings.TrimSpace(addr), Env(MetaVar), f.Values["meta"])
}

// KeyFile is [Meta] for a server's key, which is never the one in the user's folder.
func KeyFile(path string) string {
	f, _ := Load()
	return cmp.Or(path, Env(KeyVar), f.Locate(f.Values["key"]))
}

// A Cluster is what it takes to reach a metadata server.
type Cluster struct {
	// Addr has commas between the addresses of servers that stand by for each other.
	Addr string
	Key  auth.Key
}

// Find returns the cluster that addr and keyFile name. An empty one is taken from
// the environment or the config file. With no address anywhere it is the embedded
// cluster's, and that address needs no key to be named.
func Find(addr, keyFile string) (Cluster, error) {
	addr, keyFile = cmp.Or(strings.TrimSpace(addr), Env(MetaVar)), cmp.Or(keyFile, Env(KeyVar))
	var f File
	if addr == "" || keyFile == "" {
		var err error
		if f, err = Load(); err != nil {
			return Cluster{}, err
		}
	}
	return f.find(addr, keyFile, EmbeddedKeyFile(EmbeddedDir()))
}

func (f File) find(named, keyFile, embeddedKeyFile string) (Cluster, error) {
	named = cmp.Or(named, f.Values["meta"])
	addr, err := MetaAddrs(cmp.Or(named, EmbeddedAddr))
	if err != nil {
		return Cluster{}, err
	}
	if configured, _ := MetaAddrs(f.Values["meta"]); keyFile == "" && addr == EmbeddedAddr && addr != configured {
		if key, err := auth.Load(embeddedKeyFile); !errors.Is(err, fs.ErrNotExist) {
			return Cluster{addr, key}, err
		}
	}
	if named == "" && keyFile == "" && existing(f.clientKeyFile()) == "" {
		return Cluster{}, fmt.Errorf("no cluster is named, and this user has no embedded one (no %s); start one with pfsmount, or give --meta and --key (%s and %s)",
			embeddedKeyFile, MetaVar, KeyVar)
	}
	if keyFile = cmp.Or(keyFile, f.clientKeyFile()); keyFile == "" {
		return Cluster{}, fmt.Errorf("no key is named for the cluster at %s; give its key file with --key or %s, or save yours as ~/.config/pfs/user.key", addr, KeyVar)
	}
	key, err := auth.Load(keyFile)
	return Cluster{addr, key}, err
}

// clientKeyFile puts a user's own key before the machine's, which only root can read.
func (f File) clientKeyFile() string {
	named, own := f.Locate(f.Values["key"]), ownFile("user.key")
	if f.Path == SystemFile {
		return cmp.Or(own, named)
	}
	return cmp.Or(named, own)
}
