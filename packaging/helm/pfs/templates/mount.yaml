{{- /* The node's one mount has a pod of its own, so that the driver's can come and go. */ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "pfs.metadata" (list $ "mount") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "pfs.labels" (list $ "mount") | nindent 6 }}
  # The new pod takes the mount over from the old one, which is stopped only once that has worked.
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "pfs.labels" (list $ "mount") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      {{- include "pfs.placement" (list $ .Values.node) | nindent 6 }}
      # The two daemons meet on an abstract socket, and a daemon looks up its callers in /proc.
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      # After the wait for a successor, the daemon needs time to save its writes.
      terminationGracePeriodSeconds: {{ add .Values.mount.lingerSeconds 90 }}
      containers:
        - name: mount
          image: {{ .Values.mount.image | default .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - pfscsi
            - supervise
            - --ready-file=/state/ready
            - --linger={{ int64 .Values.mount.lingerSeconds }}s
            - /run/pfscsi/cluster
            - --
            - {{ print "--meta=" (include "pfs.meta" .) | quote }}
            - --key=/etc/pfs/cluster.key
            - --wait=5m
            {{- range .Values.mount.flags }}
            - {{ quote . }}
            {{- end }}
          # Unlike a readiness probe, this one ends when it has passed. It may fail for a day.
          startupProbe:
            exec:
              command: [/bin/sh, -c, test -e /state/ready]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 43200
          resources: {{ toJson .Values.mount.resources }}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: mount, mountPath: /run/pfscsi, mountPropagation: Bidirectional}
            - {name: state, mountPath: /state}
            - {name: key, mountPath: /etc/pfs, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        {{- include "pfs.mountVolume" . | nindent 8 }}
        {{- include "pfs.keyVolume" . | nindent 8 }}
