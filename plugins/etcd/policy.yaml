module: bundled:etcd
selector:
  matchLabels: {app: etcd}
settings:
  tls:
    secret: etcd-client-tls
    clientSecret: etcd-client-tls
    serverName: "{pod}.etcd.{namespace}.svc"
allow:
  ports: [2379]
  secrets: [etcd-client-tls]
