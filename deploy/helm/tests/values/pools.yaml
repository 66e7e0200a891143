coordinator:
  env:
    BUCKETWORKS_MAX_POINTS: 268435456
    BUCKETWORKS_AUDIT_RATE: 0.5
    BUCKETWORKS_LOG_JSON: true
pools:
  cpu: null
  limited:
    replicas: 2
    resources: {limits: {cpu: 2500m, memory: 1Gi}}
    env: {BUCKETWORKS_TABLE_COPIES: 2}
  requested:
    replicas: 1
    resources: {requests: {cpu: 3}, limits: {memory: 1Gi}}
    env: {BUCKETWORKS_TABLE_COPIES: 2, BUCKETWORKS_TABLE_MEMORY: 1000000000}
  small:
    replicas: 1
    resources: {limits: {cpu: 0.5, memory: 1Gi}}
    env: {BUCKETWORKS_TABLE_COPIES: 2}
  stated:
    replicas: 1
    resources: {limits: {cpu: 8, memory: 1Gi}}
    env: {BUCKETWORKS_TABLE_COPIES: 2, BUCKETWORKS_THREADS: 4}
  idle:
    replicas: 0
    resources: {limits: {cpu: 1, memory: 1Gi}}
