module: bundled:until-finished
selector:
  matchLabels: {app: build}
