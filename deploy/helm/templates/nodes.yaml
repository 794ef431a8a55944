{{- if .Values.nodes.enabled }}
{{- $name := .Release.Name }}
{{- $port := .Values.ports.fleet }}
{{- $role := dict "all" .Values "own" .Values.nodes }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-node
  labels: {{- include "eigenwatch.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: &labels
      {{- include "eigenwatch.labels" . | nindent 6 }}
      app.kubernetes.io/component: node
  template:
    metadata:
      labels: *labels
    spec:
      {{- include "eigenwatch.pod" $role | nindent 6 }}
      containers:
        - name: node
          {{- include "eigenwatch.container" $role | nindent 10 }}
          command: [eigenwatch, node]
          args:
            - --coordinator=tcp://{{ $name }}-0:{{ $port }},tcp://{{ $name }}-1:{{ $port }}
            - --key=keys/node.key
            - {{ print "--name=" .Values.nodes.prefix "/$(NODE_NAME)" | quote }}
            - {{ print "--source=" .Values.nodes.source | quote }}
            - --listen=tcp://$(POD_IP):{{ .Values.ports.node }}
            - --state=state
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- range .Values.nodes.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: tree, containerPort: {{ .Values.ports.node }}}
          # No liveness probe: the coordinator pages for a node that hangs.
          readinessProbe: {tcpSocket: {port: tree}}
          volumeMounts:
            - {name: keys, mountPath: /var/lib/eigenwatch/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/eigenwatch/state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret:
            secretName: {{ .Values.secret | quote }}
            defaultMode: 0440
            items: [{key: node.key, path: node.key}]
        - name: state
          {{- with .Values.nodes.hostPath }}
          hostPath: {path: {{ . | quote }}, type: Directory}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
{{- end }}
