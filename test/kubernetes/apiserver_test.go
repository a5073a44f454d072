package kubernetes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// startAPIServer runs Kubernetes with no nodes and no controllers. It returns a command line for helm.
func startAPIServer(t *testing.T, box *cluster.Sandbox) (helm []string) {
	clients, peers := "http://"+box.FreeAddr(), "http://"+box.FreeAddr()
	box.Daemon("etcd", "ready to serve client requests", testenv.Program(t, "etcd"), "--data-dir", box.Path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers).Start()

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	expect.NoError(t, err)
	addr, token := box.FreeAddr(), rand.Text()
	expect.NoError(t, os.WriteFile(box.Path("accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600))
	expect.NoError(t, os.WriteFile(box.Path("tokens"), []byte(token+",admin,1,system:masters\n"), 0o600))
	host, port, err := net.SplitHostPort(addr)
	expect.NoError(t, err)
	box.Daemon("kube-apiserver", "Serving securely", testenv.Program(t, "kube-apiserver"), "--etcd-servers", clients,
		"--bind-address", host, "--secure-port", port, "--advertise-address", host, "--endpoint-reconciler-type", "none", "--cert-dir", box.Path("certs"),
		"--token-auth-file", box.Path("tokens"), "--authorization-mode", "RBAC", "--allow-privileged", "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", "https://"+addr, "--service-account-key-file", box.Path("accounts.key"),
		"--service-account-signing-key-file", box.Path("accounts.key")).Start()

	expect.NoError(t, os.WriteFile(box.Path("kubeconfig"), fmt.Appendf(nil, `
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: certs/apiserver.crt}}]
users: [{name: admin, user: {token: %s}}]
`, addr, token), 0o600))
	return append(helmIn(t, box), "--kubeconfig", box.Path("kubeconfig"))
}

// helmIn returns a command line for a helm that knows nothing of the user's own clusters.
func helmIn(t *testing.T, box *cluster.Sandbox) []string {
	return []string{"env", "-i", "HOME=" + box.Dir, testenv.Program(t, "helm")}
}
