{{- if .Values.trial.enabled }}
{{- if .Values.meta }}
{{- fail "the trial's I/O servers would join the cluster that meta names: set either meta or trial.enabled" }}
{{- end }}
{{- if and .Values.storageClass.create (eq .Values.trial.storageClass .Values.storageClass.name | or (and .Values.storageClass.default (not .Values.trial.storageClass))) }}
{{- fail "the trial's servers can't keep their data on pfs itself: set trial.storageClass to another class" }}
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "pfs.metadata" (list $ "meta") | nindent 2 }}
spec:
  selector: {{- include "pfs.labels" (list $ "meta") | nindent 4 }}
  ports:
    - {name: pfs, port: 3334}
{{- range $kind, $port := dict "meta" 3334 "io" 3335 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "pfs.metadata" (list $ $kind) | nindent 2 }}
spec:
  replicas: {{ eq $kind "meta" | ternary 1 $.Values.trial.ioServers }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "pfs.labels" (list $ $kind) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pfs.labels" (list $ $kind) | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "pfs.placement" (list $ (dict "nodeSelector" dict)) | nindent 6 }}
      containers:
        - name: {{ $kind }}
          {{- include "pfs.image" $ | nindent 10 }}
          command:
            - pfsd
            - {{ $kind }}
            - --dir=/data/pfs
            - --key=/etc/pfs/cluster.key
            {{- if eq $kind "io" }}
            - {{ print "--meta=" (include "pfs.meta" $) | quote }}
            - --failure-host=$(NODE)
            {{- end }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: pfs, containerPort: {{ $port }}}
          {{- include "pfs.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: key, mountPath: /etc/pfs, readOnly: true}
      volumes:
        {{- include "pfs.keyVolume" $ | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $.Values.trial.size }}}
{{- end }}
{{- end }}
