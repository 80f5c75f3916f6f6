# Three web servers, each of which counts as drained once /www/drained exists in it.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  replicas: 3
  serviceName: worker
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: worker
          image: busybox:1
          command: [sh, -c, "mkdir -p /www && touch /www/drain && exec httpd -f -h /www -p 8080"]
          readinessProbe: {tcpSocket: {port: 8080}}
