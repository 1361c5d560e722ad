apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  type: NodePort
  # Routes exist before the pod is ready, so whatever starts right after it can connect at once.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: {{ .Release.Name }}
  ports: {{ .Values.ports | toJson }}
