{{- $service := .Values.service -}}
apiVersion: apps/v1
kind: {{ if .Values.claim }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 1
{{- if .Values.claim }}
  serviceName: {{ .Release.Name }}
  # The default policy never replaces a pod that is not ready, so a bad setting could not be undone.
  podManagementPolicy: Parallel
{{- else }}
  strategy: { type: Recreate }
{{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name }}
      annotations:
        lakehouse/revision: {{ .Values.revision | toJson }}
    spec:
      automountServiceAccountToken: false
      # They would set MINIO_PORT and the like, which services mistake for settings.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      initContainers:
{{- range $service.setup }}
        - name: {{ .name }}
          command:
{{- if .creates }}
            - sh
            - -c
            - test -e "$0" || { rm -rf "$0.partial" && "$@" && mv "$0.partial" "$0" && sync "$0/.."; }
            - {{ include "literal" .creates }}
{{- end }}
{{- range .command }}
            - {{ include "literal" . }}
{{- end }}
          {{- include "container" $ | nindent 10 }}
{{- end }}
      containers:
        - name: {{ .Release.Name }}
          command:
{{- range $service.command }}
            - {{ include "literal" . }}
{{- end }}
          resources:
            requests: { cpu: 100m, memory: {{ .Values.memory }} }
          readinessProbe:
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
{{- with $service.probe.http }}
            httpGet: {{ . | toJson }}
{{- end }}
{{- with $service.probe.tcp }}
            tcpSocket: { port: {{ . }} }
{{- end }}
{{- with $service.probe.command }}
            exec: { command: {{ . | toJson }} }
{{- end }}
          {{- include "container" . | nindent 10 }}
      volumes:
        - name: config
          configMap:
            name: {{ .Release.Name }}
            items:
{{- range $path, $_ := $service.files }}
              - { key: {{ include "fileKey" $path }}, path: {{ $path | toJson }} }
{{- end }}
{{- if $service.secret_files }}
        - name: secrets
          secret:
            secretName: {{ .Values.secret }}
            items:
{{- range $service.secret_files }}
              - { key: {{ . }}, path: {{ . }} }
{{- end }}
{{- end }}
{{- if .Values.claim }}
        - name: data
          persistentVolumeClaim: { claimName: {{ .Values.claim }} }
{{- end }}
