{{- $service := .Values.service -}}
apiVersion: apps/v1
kind: {{ if .Values.claim }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ .Release.Name | toJson }}
  labels: &labels
    app.kubernetes.io/name: {{ .Release.Name | toJson }}
    lakehouse/worker: "false"
spec:
  replicas: 1
{{- if .Values.claim }}
  serviceName: {{ .Release.Name | toJson }}
  # The default policy never replaces a pod that is not ready, so a bad setting could not be undone.
  podManagementPolicy: Parallel
{{- else }}
  strategy: { type: Recreate }
{{- end }}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        lakehouse/revision: {{ .Values.revision | toJson }}
    spec:
      nodeSelector: {{ .Values.nodes | toJson }}
      initContainers:
{{- range $service.setup }}
        - name: {{ printf "setup-%s" .name }}
          command:
            {{- include "unlessDataIsGone" $ | nindent 12 }}
{{- if .creates }}
            - sh
            - -c
            - test -e "$0" || { rm -rf "$0.partial" && "$@" && mv "$0.partial" "$0" && sync "${0%/*}"; }
            - {{ include "literal" .creates }}
{{- end }}
{{- range .command }}
            - {{ include "literal" . }}
{{- end }}
          {{- include "container" $ | nindent 10 }}
          {{- include "dataMount" $ | nindent 12 }}
{{- end }}
      containers:
        - name: {{ .Release.Name | toJson }}
          command:
            {{- include "unlessDataIsGone" . | nindent 12 }}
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
          {{- include "dataMount" . | nindent 12 }}
      {{- include "pod" . | nindent 6 }}
{{- if .Values.claim }}
        - name: data
          persistentVolumeClaim: { claimName: {{ .Values.claim }} }
{{- end }}
