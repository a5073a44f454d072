apiVersion: v2
name: pfs
description: Volumes on pfs, a parallel filesystem, that pods on many nodes can share
type: application
version: 0.1.0
# From this version on, all the features of Kubernetes that the chart uses are stable.
kubeVersion: ">=1.29.0-0"
