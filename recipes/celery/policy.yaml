module: bundled:celery
selector:
  matchLabels: {component: worker}
settings: {app: tasks}
