# Web servers, each of which counts as drained once /www/drained exists in it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  replicas: 3
  serviceName: worker
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      containers:
        - name: server
          image: busybox:1
          command: [sh, -c, "mkdir -p /www && exec httpd -f -h /www -p 8080"]
          ports: [{name: admin, containerPort: 8080}]
          readinessProbe: {tcpSocket: {port: admin}}
