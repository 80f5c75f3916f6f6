name: the idlest worker goes, once it takes no more tasks and has finished those that it has
deployment: {name: worker, replicas: 3}
app:
  - {exec: look tasks celery worker-1, json: {queues: 2, tasks: 1}}
  - {exec: look tasks celery, json: {queues: 2, tasks: 5}}
  - {exec: drain tasks celery, json: {queues: 1, tasks: 0}}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {worker-1: it still takes tasks}}
  - app: [{exec: drain tasks celery, json: {queues: 0, tasks: 1}}]
  - wait: 1m
  - expect: {deleted: [], reasons: {worker-1: 1 tasks are unfinished}}
  - app: [{exec: drain tasks celery, json: {queues: 0, tasks: 0}}]
  - wait: 10s
  - expect: {deleted: [worker-1], settled: true}
---
name: a worker that does not answer, or answers oddly, stays
deployment: {name: worker, replicas: 1}
app:
  - {exec: look tasks celery, json: {queues: 1, tasks: 0}}
  - {exec: drain tasks celery, status: 1, body: celery@worker-0 does not answer}
steps:
  - evict: worker-0
  - wait: 1m
  - expect: {deleted: [], reasons: {worker-0: does not answer}}
  - app: [{exec: drain tasks celery, body: Loaded your configuration}]
  - wait: 1m
  - expect: {deleted: []}
---
name: a worker that stays after all is restarted, once
deployment: {name: worker, replicas: 1}
app:
  - {exec: look tasks celery, after: drain tasks celery, json: {queues: 0, tasks: 1}}
  - {exec: look tasks celery, json: {queues: 2, tasks: 1}}
  - {exec: drain tasks celery, json: {queues: 0, tasks: 1}}
  - {exec: restart tasks celery}
steps:
  - scale: 0
  - wait: 10s
  - scale: 1
  - wait: 10s
  - expect: {calls: [restart tasks celery], reasons: {worker-0: start again}}
  - app: [{exec: look tasks celery, json: {queues: 2, tasks: 0}}]
  - wait: 10s
  - expect: {deleted: [], noCalls: [restart tasks celery], settled: true}
---
name: a preview tells a busy worker from an idle one, and sends no change
deployment: {name: worker, replicas: 2}
app:
  - {exec: look tasks celery worker-0, json: {queues: 2, tasks: 3}}
  - {exec: look tasks celery, json: {queues: 2, tasks: 0}}
steps:
  - preview: {pod: worker-0}
  - preview: {pod: worker-1}
  - expect: {reasons: {worker-0: 3 tasks are unfinished, worker-1: it would go}, noCalls: [drain tasks celery]}
