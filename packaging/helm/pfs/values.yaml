# docs/kubernetes.md explains each of these.

# The image that packaging/image builds, under the name that the nodes can pull it by.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The metadata server's address, or several with commas. With a trial it defaults to the trial's own.
meta: ""
# The Secret that has the cluster key, as its entry cluster.key.
keySecret: pfs-key

# Neither of these can change once there are volumes.
driverName: csi.pfs
parent: /kubernetes
# Static volumes must lie in this folder. If it is empty, there can be none.
staticParent: ""

storageClass:
  create: true
  name: pfs
  default: false
  reclaimPolicy: Delete
  # Such as copies: 2 and stripe_size: 4M.
  parameters: {}

controller:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

# These hold for both pods of each node: the driver's and the mount's.
node:
  kubeletDir: /var/lib/kubelet
  nodeSelector: {}
  tolerations:
    - operator: Exists

mount:
  # The mount's own image, so that the driver can be upgraded without it. It defaults to image.
  image: ""
  # Further flags of pfsmount, such as --hard and --memory=1GiB.
  flags: []
  # How long a deleted mount pod waits for its successor before it unmounts.
  lingerSeconds: 60
  # Set no limit on memory. Reaching it would end the mount for every pod of the node.
  resources:
    requests: {cpu: 100m, memory: 416Mi}

sidecars:
  provisioner: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
  resizer: registry.k8s.io/sig-storage/csi-resizer:v2.2.0
  snapshotter: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
  registrar: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0

# Servers inside Kubernetes, to try pfs out.
trial:
  enabled: false
  ioServers: 2
  # Each server claims a disk of this size and class. An empty class is the default one.
  size: 10Gi
  storageClass: ""
