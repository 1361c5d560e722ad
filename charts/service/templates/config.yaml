apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | toJson }}
data:
{{- range $path, $text := .Values.service.files }}
  {{ include "fileKey" $path }}: {{ $text | quote }}
{{- end }}
