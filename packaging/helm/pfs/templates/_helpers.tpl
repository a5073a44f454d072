{{/* The labels of one component, from (list $ "component"). They have no version, so that a new
chart restarts only the pods that it changes. */}}
{{- define "pfs.labels" -}}
app.kubernetes.io/name: pfs
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The metadata of a component's object in the release's namespace, from the same list. */}}
{{- define "pfs.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "pfs.labels" . | nindent 2 }}
{{- end }}

{{- define "pfs.image" -}}
image: {{ required "set image to the one that packaging/image has built, as your nodes can pull it" .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{- define "pfs.meta" -}}
{{- if .Values.trial.enabled -}}
{{ .Release.Name }}-meta.{{ .Release.Namespace }}.svc:3334
{{- else -}}
{{ required "set meta to the address of the metadata server, or set trial.enabled=true" .Values.meta }}
{{- end }}
{{- end }}

{{/* The flags on which the controller and the nodes must agree. */}}
{{- define "pfs.driverFlags" -}}
- --socket=/csi/csi.sock
- --driver-name={{ .Values.driverName }}
- {{ print "--parent=" .Values.parent | quote }}
- {{ print "--static-parent=" .Values.staticParent | quote }}
{{- end }}

{{/* It is mounted as a whole folder, so that a changed key reaches the running programs. */}}
{{- define "pfs.keyVolume" -}}
- name: key
  secret:
    secretName: {{ .Values.keySecret | quote }}
    defaultMode: 0400
    items:
      - {key: cluster.key, path: cluster.key}
{{- end }}

{{/* The node's folder that has the mount. It is outside kubelet's, where an rm -r would reach the
whole cluster. */}}
{{- define "pfs.mountVolume" -}}
- name: mount
  hostPath: {path: /run/pfscsi/{{ .Values.driverName }}, type: DirectoryOrCreate}
{{- end }}

{{/* Where pods run, from (list $ .Values.node) or the like. */}}
{{- define "pfs.placement" -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (last .).nodeSelector | toJson }}
tolerations: {{ (last .).tolerations | default list | toJson }}
imagePullSecrets: {{ (first .).Values.imagePullSecrets | toJson }}
{{- end }}

{{- define "pfs.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Not empty if Kubernetes has the kinds of snapshots, without which the snapshotter would fail. */}}
{{- define "pfs.hasSnapshots" -}}
{{- if .Capabilities.APIVersions.Has "snapshot.storage.k8s.io/v1" }}true{{ end }}
{{- end }}
