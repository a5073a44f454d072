{{- $sidecars := dict "provisioner" list "resizer" (list "--handle-volume-inuse-error=false") }}
{{- if include "pfs.hasSnapshots" . }}
{{- $_ := set $sidecars "snapshotter" list }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "pfs.metadata" (list $ "controller") | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "pfs.labels" (list $ "controller") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pfs.labels" (list $ "controller") | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-controller
      priorityClassName: system-cluster-critical
      {{- include "pfs.placement" (list $ .Values.controller) | nindent 6 }}
      securityContext:
        runAsUser: 0 # who owns the key and the socket
      containers:
        - name: driver
          {{- include "pfs.image" . | nindent 10 }}
          command:
            - pfscsi
            - controller
            {{- include "pfs.driverFlags" . | nindent 12 }}
            - {{ print "--meta=" (include "pfs.meta" .) | quote }}
            - --key=/etc/pfs/cluster.key
          resources: {{ toJson .Values.controller.resources }}
          {{- include "pfs.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: key, mountPath: /etc/pfs, readOnly: true}
        {{- range $name, $flags := $sidecars }}
        - name: {{ $name }}
          image: {{ get $.Values.sidecars $name | quote }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args: {{ concat (list "--csi-address=/csi/csi.sock" "--leader-election" "--timeout=60s" "--retry-interval-max=1m") $flags | toJson }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          {{- include "pfs.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        {{- end }}
      volumes:
        - {name: socket, emptyDir: {}}
        {{- include "pfs.keyVolume" . | nindent 8 }}
