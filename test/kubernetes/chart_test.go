package kubernetes

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// snapshotClasses stands in for the definition that the snapshot controller brings, with the same fields.
const snapshotClasses = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotclasses.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for a test"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotClass, plural: volumesnapshotclasses}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [driver, deletionPolicy]
          properties: {driver: {type: string}, deletionPolicy: {type: string, enum: [Delete, Retain]}}
`

// copyChart reads the chart in this process, so that go test runs the test again when that has changed.
func copyChart(t *testing.T, box *cluster.Sandbox) string {
	expect.NoError(t, os.CopyFS(box.Path("chart"), os.DirFS("../../packaging/helm/pfs")))
	return box.Path("chart")
}

// makeChart returns a chart of one manifest, since helm is the only client that the test has.
func makeChart(t *testing.T, box *cluster.Sandbox, name, manifest string) string {
	expect.NoError(t, os.MkdirAll(box.Path(name, "templates"), fs.ModePerm))
	cluster.Put(t, box.Path(name, "Chart.yaml"), []byte("{apiVersion: v2, version: 1.0.0, name: "+name+"}"))
	cluster.Put(t, box.Path(name, "templates", "all.yaml"), []byte(manifest))
	return box.Path(name)
}

func TestAPIServerAcceptsTheChart(t *testing.T) {
	t.Parallel()
	box := cluster.NewSandbox(t)
	command, chart := startAPIServer(t, box), copyChart(t, box)
	helm := func(args ...string) string {
		t.Helper()
		// A server-side apply refuses a field that the server does not know.
		r := box.Try(slices.Concat(command, args)...)
		if r.Status != 0 || r.Stderr != "" {
			t.Fatalf("helm %v: %+v", args, r)
		}
		return r.Stdout
	}
	cluster.Await(t, "the default namespace", func() bool {
		return box.Try(slices.Concat(command, []string{"upgrade", "--install", "probe", makeChart(t, box, "probe", "")})...).Status == 0
	})
	install := []string{"upgrade", "--install", "--server-side=true", "pfs", chart, "-n", "pfs", "--create-namespace", "--set", "image=pfs:test"}

	expect.Text(t, helm(append(install, "--set", "meta=head")...), "Snapshots are off")
	helm("install", "kinds", makeChart(t, box, "kinds", snapshotClasses), "--wait")
	helm(append(install, "--set", "trial.enabled=true,staticParent=/shared,controller.replicas=2,mount.flags={--hard},node.nodeSelector.disk=fast")...)
	expect.Text(t, helm("get", "manifest", "pfs", "-n", "pfs"), "kind: VolumeSnapshotClass", "csi-snapshotter", "kind: StatefulSet", "--meta=pfs-meta.pfs.svc:3334")

	page, err := os.ReadFile("../../docs/kubernetes.md")
	expect.NoError(t, err)
	var examples []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion: (?:v1|storage).*?)```").FindAllSubmatch(page, -1) {
		examples = append(examples, string(block[1]))
	}
	expect.Text(t, strings.Join(examples, ""), "kind: Pod", "kind: StorageClass", "kind: PersistentVolume\n")
	// No controller runs that would make the pods' account.
	helm("install", "account", makeChart(t, box, "account", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"))
	helm("install", "--server-side=true", "manual", makeChart(t, box, "manual", strings.Join(examples, "---\n")))

	misspelt := makeChart(t, box, "misspelt", "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: x}, spec: {attachNeeded: false}}")
	expect.Text(t, box.Try(slices.Concat(command, []string{"install", "--server-side=true", "misspelt", misspelt})...).Stderr, "attachNeeded")
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	box := cluster.NewSandbox(t)
	command, chart := helmIn(t, box), copyChart(t, box)
	render := func(flags ...string) cluster.Result {
		return box.Try(slices.Concat(command, []string{"template", "pfs", chart, "--kube-version", "1.34.0"}, flags)...)
	}
	for values, says := range map[string]string{
		"meta=head":                   "set image",
		"image=x":                     "set meta",
		"image=x,meta=head,parent=/":  "parent",
		"image=x,meta=head,mata=head": "mata",
		"image=x,meta=head,storageClass.parameters.mode=770":   "mode",
		"image=x,meta=head,trial.enabled=true":                 "either meta or",
		"image=x,trial.enabled=true,storageClass.default=true": "on pfs itself",
	} {
		expect.Text(t, render("--set", values).Stderr, says)
	}

	cluster.Put(t, box.Path("values.yaml"), []byte("{image: x, trial: {enabled: true}, storageClass: {parameters: {files: 1000000, stripe_size: 4M}}}"))
	manifest := render("-f", box.Path("values.yaml")).Stdout
	expect.Text(t, manifest, `"files": "1000000"`, `"stripe_size": "4M"`)

	// Each of the chart's command lines must be one that its program takes.
	commands := regexp.MustCompile(`command:\n((?: +- .*\n)+)`).FindAllStringSubmatch(manifest, -1)
	expect.Equal(t, "command lines", len(commands), 5)
	for _, match := range commands {
		words := strings.Fields(strings.NewReplacer(" - ", " ", `"`, "").Replace(match[1]))
		if dashes := slices.Index(words, "--"); dashes >= 0 {
			box.Run(slices.Concat([]string{"pfsmount"}, words[dashes+1:], []string{"--help"})...)
			words = words[:dashes]
		}
		box.Run(slices.Concat([]string{"env"}, words, []string{"--help"})...)
	}
}
