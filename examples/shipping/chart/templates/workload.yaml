# Web servers, each of which counts as drained once /www/drained exists in it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name | quote }}
  selector:
    matchLabels:
      app: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name | quote }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      containers:
        - name: server
          image: {{ .Values.image | quote }}
          command: [sh, -c, "mkdir -p /www && exec httpd -f -h /www -p 8080"]
          ports: [{name: admin, containerPort: 8080}]
          readinessProbe: {tcpSocket: {port: admin}}
