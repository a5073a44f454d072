// Package kubernetes tests pfscsi with real servers and mounts, by making the calls that kubelet and the
// sidecars would. It also runs the CSI sanity suite, and installs the chart in a real kube-apiserver.
//
// Those two need csi-sanity, helm, etcd and kube-apiserver on PATH. test/kubernetes/tools installs them.
package kubernetes
