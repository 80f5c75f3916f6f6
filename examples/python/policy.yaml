selector:
  matchLabels: {app: batch}
settings:
  annotation: example.dev/done
