{{- $kubelet := clean .Values.node.kubeletDir }}
{{- $plugin := print $kubelet "/plugins/" .Values.driverName }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "pfs.metadata" (list $ "node") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "pfs.labels" (list $ "node") | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "pfs.labels" (list $ "node") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      {{- include "pfs.placement" (list $ .Values.node) | nindent 6 }}
      securityContext:
        runAsUser: 0
      containers:
        - name: driver
          {{- include "pfs.image" . | nindent 10 }}
          command:
            - pfscsi
            - node
            {{- include "pfs.driverFlags" . | nindent 12 }}
            - --node-id=$(NODE)
            - --mount=/run/pfscsi/cluster
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: mount, mountPath: /run/pfscsi, mountPropagation: HostToContainer}
            - {name: pods, mountPath: {{ print $kubelet "/pods" | quote }}, mountPropagation: Bidirectional}
        - name: registrar
          image: {{ .Values.sidecars.registrar | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - --csi-address=/csi/csi.sock
            - {{ print "--kubelet-registration-path=" $plugin "/csi.sock" | quote }}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          # SELinux lets no other container reach the socket of a privileged one.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
      volumes:
        - {name: socket, hostPath: {path: {{ quote $plugin }}, type: DirectoryOrCreate}}
        - {name: registration, hostPath: {path: {{ print $kubelet "/plugins_registry" | quote }}, type: Directory}}
        - {name: pods, hostPath: {path: {{ print $kubelet "/pods" | quote }}, type: Directory}}
        {{- include "pfs.mountVolume" . | nindent 8 }}
