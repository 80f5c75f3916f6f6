selector: {matchLabels: {app: db}}
settings: {port: 8080, prepare: {path: /drain, method: POST}, ready: {path: /drained}, restore: {path: /drain, method: DELETE}}
allow: {ports: [8080]}
mode: enforce
maxUnavailable: 1
maxDeletesPerMinute: 600
whileLeaving: {labels: {serving: "no"}}
deadline: {after: 1h, then: warn}
evictionsWhenHostDown: hold
