replicas: 3
image: busybox:1
