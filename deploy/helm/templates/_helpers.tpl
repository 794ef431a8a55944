{{- define "eigenwatch.labels" -}}
app.kubernetes.io/name: eigenwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the values, and those of one role. */}}
{{- define "eigenwatch.pod" -}}
automountServiceAccountToken: false
# For a Service named eigenwatch-0 they would be EIGENWATCH_ variables, which are options.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .all.imagePullSecrets }}
nodeSelector: {{ toJson .own.nodeSelector }}
tolerations: {{ toJson .own.tolerations }}
{{- end }}

{{- define "eigenwatch.container" -}}
image: {{ required "set image to one that you built from deploy/Dockerfile" .all.image | quote }}
workingDir: /var/lib/eigenwatch
resources: {{ toJson .own.resources }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}
