{{/* Kubernetes expands $(NAME) in commands and variables; doubling each $ keeps the text as it is. */}}
{{- define "literal" -}}
{{ replace "$" "$$" . | quote }}
{{- end }}

{{/* ConfigMap keys cannot hold a slash. */}}
{{- define "fileKey" -}}
{{ replace "/" "." . | toJson }}
{{- end }}

{{/* What the service and its setup tasks share. */}}
{{- define "container" -}}
image: {{ .Values.image | toJson }}
imagePullPolicy: IfNotPresent
workingDir: {{ .Values.paths.scratch }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
env:
{{- range $name, $value := .Values.service.env }}
  - name: {{ $name | toJson }}
    value: {{ include "literal" $value }}
{{- end }}
{{- range $name, $key := .Values.service.secret_env }}
  - name: {{ $name | toJson }}
    valueFrom:
      secretKeyRef: { name: {{ $.Values.secret }}, key: {{ $key }} }
{{- end }}
volumeMounts:
  - { name: config, mountPath: {{ .Values.paths.config }}, readOnly: true }
{{- if .Values.service.secret_files }}
  - { name: secrets, mountPath: {{ .Values.paths.secrets }}, readOnly: true }
{{- end }}
{{- if .Values.claim }}
  - { name: data, mountPath: {{ .Values.paths.data }} }
{{- end }}
{{- end }}
