apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: script
          image: {{ .Values.image }}
          command: [bash, -ec, {{ print .Values.script "; touch /tmp/ready; sleep infinity" | quote }}]
          {{- with .Values.secret }}
          env:
            - name: KEY
              valueFrom: { secretKeyRef: { name: {{ . }}, key: s3-secret-key } }
          {{- end }}
          readinessProbe:
            periodSeconds: 1
            exec: { command: [test, -e, /tmp/ready] }
