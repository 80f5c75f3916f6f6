# For a release named shop of the WildFly Helm chart.
module: bundled:wildfly
selector:
  matchLabels: {app.kubernetes.io/name: shop, app.kubernetes.io/instance: shop}
whileLeaving:
  labels: {serving: "no"} # a Service of your own selects `serving: "yes"`
settings:
  credentials: {secret: shop-management} # you create it
  exec: {} # to check ejb-xa-recovery; needs exec lent to the host
allow:
  ports: [9990, 4712]
  secrets: [shop-management]
  exec: [shop]
