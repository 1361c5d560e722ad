{{/* What the service's pod and its workers share. It ends within `volumes`. */}}
{{- define "pod" -}}
automountServiceAccountToken: false
# They would set MINIO_PORT and the like, which services mistake for settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
  fsGroup: {{ .Values.group }}
  # Otherwise each start would open Postgres's folder to the group, which Postgres refuses.
  fsGroupChangePolicy: OnRootMismatch
volumes:
  - name: config
    configMap:
      name: {{ .Release.Name | toJson }}
      items:
{{- range $path, $_ := .Values.service.files }}
        - { key: {{ include "fileKey" $path }}, path: {{ $path | toJson }} }
{{- end }}
{{- if .Values.service.secret_files }}
  - name: secrets
    secret:
      secretName: {{ .Values.secret }}
      items:
{{- range .Values.service.secret_files }}
        - { key: {{ . }}, path: {{ . }} }
{{- end }}
{{- end }}
{{- end }}
