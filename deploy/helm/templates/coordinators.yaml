{{- $name := .Release.Name }}
{{- $role := dict "all" .Values "own" .Values.coordinator }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "eigenwatch.labels" . | nindent 4 }}
data:
  coordinator.toml: {{ .Values.config | quote }}
{{- range until 2 }}
---
# A Service for each, so that its address outlasts its pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "eigenwatch.labels" $ | nindent 4 }}
spec:
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}
  # A pod must hear its peer as it starts, and be heard as it stops.
  publishNotReadyAddresses: true
  ports:
    - {name: fleet, port: {{ $.Values.ports.fleet }}}
    - {name: http, port: {{ $.Values.ports.http }}}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "eigenwatch.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "eigenwatch.labels" . | nindent 6 }}
      app.kubernetes.io/component: coordinator
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "eigenwatch.labels" . | nindent 4 }}
spec:
  replicas: 2
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  # Time for a new standby to catch up before the other is replaced.
  minReadySeconds: 30
  selector:
    matchLabels: &labels
      {{- include "eigenwatch.labels" . | nindent 6 }}
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels: *labels
      annotations:
        checksum/config: {{ .Values.config | sha256sum }}
    spec:
      {{- include "eigenwatch.pod" $role | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: *labels}
      containers:
        - name: coordinator
          {{- include "eigenwatch.container" $role | nindent 10 }}
          command:
            - sh
            - -c
            - exec "$@" "--peer=tcp://${POD%-*}-`expr 1 - ${POD##*-}`:{{ .Values.ports.fleet }}"
            - sh
          args:
            - eigenwatch
            - coordinator
            - --config=config/coordinator.toml
            - --key=keys/coordinator.key
            - --allow=keys
            - --state=state
            - --bind=tcp://0.0.0.0:{{ .Values.ports.fleet }}
            - --http=0.0.0.0:{{ .Values.ports.http }}
            {{- with .Values.prometheus.url }}
            - {{ print "--prometheus=" . | quote }}
            - {{ print "--by=" $.Values.prometheus.by | quote }}
            {{- end }}
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: EIGENWATCH_TOKEN
              valueFrom: {secretKeyRef: {name: {{ .Values.secret | quote }}, key: token}}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: fleet, containerPort: {{ .Values.ports.fleet }}}
            - {name: http, containerPort: {{ .Values.ports.http }}}
          # A large store may take minutes to migrate.
          startupProbe:
            httpGet: &health {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 9}
          volumeMounts:
            - {name: config, mountPath: /var/lib/eigenwatch/config, readOnly: true}
            - {name: keys, mountPath: /var/lib/eigenwatch/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/eigenwatch/state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: keys
          secret: {secretName: {{ .Values.secret | quote }}, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.coordinator.storage | quote }}}
