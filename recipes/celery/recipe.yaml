summary: Celery workers, which finish their tasks first
selector:
  matchLabels: {component: worker}
settings:
  app: {type: text, required: true, example: tasks, about: What the worker is given as --app.}
  container: {type: name, default: worker, about: The container that runs the worker.}
  node: {type: text, default: celery, about: What comes before the @ in the worker's name.}
policy:
  allow:
    exec: [$(container)]
steps:
  container: $(container)
  values: {app: $(app), node: $(node)}
  order:
    exec: &look
      container: $(container)
      readOnly: true
      command:
        - python
        - -c
        # One process asks everything, since an app can take seconds to import. It prints no task's arguments.
        - &script |
          import json
          import sys
          from datetime import datetime, timedelta, timezone

          from celery.app.utils import find_app

          action, app, node, pod = sys.argv[1:]
          worker = f"{node}@{pod}"
          stdout, sys.stdout = sys.stdout, sys.stderr
          control = find_app(app).control


          def ask(command, **arguments):
              replies = control.broadcast(command, arguments, [worker], reply=True, timeout=5)
              if not replies:
                  sys.exit(f"{worker} does not answer")
              return replies[0][worker]


          if action == "restart":
              control.shutdown(destination=[worker])
              sys.exit()
          if action == "drain":
              for queue in ask("active_queues"):
                  ask("cancel_consumer", queue=queue["name"])

          # A task moves through these in this order, so none can slip between two questions.
          queues = [queue["name"] for queue in ask("active_queues")]
          soon = datetime.now(timezone.utc) + timedelta(minutes=1)
          due = [it["request"] for it in ask("scheduled") if datetime.fromisoformat(it["eta"]).astimezone() < soon]
          tasks = {task["id"] for task in due + ask("reserved") + ask("active")}
          json.dump({"queues": len(queues), "tasks": len(tasks)}, stdout)
        - look
        - ${values.app}
        - ${values.node}
        - ${pod.name}
    lowest: output.json.tasks
    timeout: 25s
  prepare:
    # This is asked once, so that the undo knows what the worker had before any queue was cancelled.
    - exec: *look
      once: true
      keep: {queues: output.json.queues, tasks: output.json.tasks}
      timeout: 25s
    - exec:
        container: $(container)
        command: [python, -c, *script, drain, "${values.app}", "${values.node}", "${pod.name}"]
      until: output.json.queues == 0
      keep: {tasks: output.json.tasks}
      reason: it still takes tasks
      timeout: 30s
      interval: 5s
    # The step above is sent at every try. A preview may not send it, and goes by the first look.
    - until: kept.tasks == 0
      reason: ${kept.tasks} tasks are unfinished
      interval: 5s
  restore:
    - exec: *look
      once: false
      keep:
        drained: outcome == 'called-off' && output.json.queues < kept.?queues.orValue(0)
      timeout: 25s
    # A queue that add_consumer gives back is forgotten when the broker next reconnects, so only a restart is an undo.
    - when: kept.drained
      exec:
        container: $(container)
        command: [python, -c, *script, restart, "${values.app}", "${values.node}", "${pod.name}"]
      timeout: 25s
    - when: kept.drained
      exec: *look
      until: output.json.queues > 0
      reason: waiting for the worker to finish its tasks and start again
      timeout: 25s
      interval: 5s
