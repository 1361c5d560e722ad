{{- if .Values.ports }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | toJson }}
spec:
  type: {{ .Values.type }}
{{- with .Values.address }}
  clusterIP: {{ . }}
{{- end }}
  # With one pod there is nowhere else to send traffic, and its route can be made while it starts.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: {{ .Release.Name | toJson }}
    lakehouse/worker: "false"
  ports:
{{- range .Values.ports }}
    - name: {{ .name | toJson }}
      port: {{ .port }}
{{- with .nodePort }}
      nodePort: {{ . }}
{{- end }}
{{- end }}
{{- end }}
