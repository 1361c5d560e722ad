{{/* Kubernetes expands $(NAME) in commands and variables; doubling each $ keeps the text as it is. */}}
{{- define "literal" -}}
{{ replace "$" "$$" . | quote }}
{{- end }}

{{/* ConfigMap keys cannot hold a slash. */}}
{{- define "fileKey" -}}
{{ replace "/" "." . | toJson }}
{{- end }}

{{/* Goes before a command, which must not start afresh where there has been data. */}}
{{- define "unlessDataIsGone" -}}
{{- with .Values.holds -}}
- sh
- -c
- |
  if [ -n "$LAKEHOUSE_DATA_HINT" ] && [ ! -e "$0" ]; then
    echo "FATAL $0 held the data of {{ $.Release.Name }}, and is gone: $LAKEHOUSE_DATA_HINT"
    exit 1
  fi
{{- if eq . $.Values.paths.data }}
  mkdir -p -m 700 "$0"
{{- end }}
  exec "$@"
- {{ include "literal" . }}
{{- end }}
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
      secretKeyRef: { name: {{ $.Values.secret }}, key: {{ $key | toJson }} }
{{- end }}
{{- if .Values.holds }}
  - name: LAKEHOUSE_DATA_HINT
    valueFrom:
      configMapKeyRef: { name: {{ .Release.Name }}-has-data, key: hint, optional: true }
{{- end }}
volumeMounts:
  - { name: config, mountPath: {{ .Values.paths.config }}, readOnly: true }
{{- if .Values.service.secret_files }}
  - { name: secrets, mountPath: {{ .Values.paths.secrets }}, readOnly: true }
{{- end }}
{{- end }}

{{/* Follows "container", which ends within `volumeMounts`. Workers may be on other nodes, and have no volume. */}}
{{- define "dataMount" -}}
{{- if .Values.claim -}}
- { name: data, mountPath: {{ .Values.mount }} }
{{- end }}
{{- end }}
