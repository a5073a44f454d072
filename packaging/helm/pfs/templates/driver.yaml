apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ .Values.driverName }}
  labels: {{- include "pfs.labels" (list $ "driver") | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: false
  volumeLifecycleModes: [Persistent]
  # kubelet passes a pod's fsGroup on to the driver, and changes nothing itself.
  fsGroupPolicy: File
{{- with .Values.storageClass }}
{{- if .create }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name | quote }}
  labels: {{- include "pfs.labels" (list $ "driver") | nindent 4 }}
  annotations:
    storageclass.kubernetes.io/is-default-class: {{ .default | quote }}
provisioner: {{ $.Values.driverName }}
reclaimPolicy: {{ .reclaimPolicy }}
allowVolumeExpansion: true
parameters:
  {{- range $key, $value := .parameters }}
  {{- /* Helm reads a number as a float, and would print a million as 1e+06. */}}
  {{ $key | quote }}: {{ kindIs "string" $value | ternary $value (int64 $value) | quote }}
  {{- end }}
{{- if include "pfs.hasSnapshots" $ }}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: {{ .name | quote }}
  labels: {{- include "pfs.labels" (list $ "driver") | nindent 4 }}
driver: {{ $.Values.driverName }}
deletionPolicy: {{ .reclaimPolicy }}
{{- end }}
{{- end }}
{{- end }}
