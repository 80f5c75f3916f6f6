module: bundled:patroni
selector:
  matchLabels: {application: spilo}
