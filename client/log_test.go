package client_test

import (
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/server"
)

func TestLoggerHearsOfALostServer(t *testing.T) {
	t.Parallel()
	config := server.EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0"}
	cluster := must(server.StartEmbedded(t.Context(), config))
	defer func() { check(t, cluster.Close()) }()
	core, log := observer.New(zap.InfoLevel)
	c := must(client.Dial(t.Context(), cluster.Addr(), client.WithKeyFile(cluster.KeyFile()), client.WithLogger(zap.New(core))))
	defer c.Close()
	if log.Len() > 0 {
		t.Errorf("with nothing wrong it logged %v", log.All())
	}
	check(t, cluster.Close())
	eventually(t, "the loss is logged", func() bool { return log.FilterMessage("lost contact with the metadata server").Len() == 1 })
}
