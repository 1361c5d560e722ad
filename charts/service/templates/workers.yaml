{{- with .Values.service.workers }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-worker
  labels: &labels
    app.kubernetes.io/name: {{ $.Release.Name | toJson }}
    lakehouse/worker: "true"
spec:
  replicas: {{ .count }}
  strategy: { type: Recreate }
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        lakehouse/revision: {{ $.Values.revision | toJson }}
    spec:
      nodeSelector: {{ $.Values.workerNodes | toJson }}
      containers:
        - name: worker
          command:
{{- range .command }}
            - {{ include "literal" . }}
{{- end }}
          resources:
            requests: { cpu: 100m, memory: {{ $.Values.memory }} }
          {{- include "container" $ | nindent 10 }}
      {{- include "pod" $ | nindent 6 }}
{{- end }}
