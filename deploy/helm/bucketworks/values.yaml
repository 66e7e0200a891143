# The image that you built from deploy/Dockerfile, with its registry and a tag or digest.
image: bucketworks:0.1.1
# As in a pod: a list of `name: SECRET`.
imagePullSecrets: []

# Names of Secrets that you made in the release's namespace. The chart makes none.
secrets:
  # tls.crt and tls.key, valid for the host that clients call.
  coordinatorTls: ""
  # tokens: lines of `compute TOKEN`, `prove TOKEN` or `manage TOKEN`. A line may go on with
  # `label=NAME` and `max-priority=high|normal|low`.
  tokens: ""
  # tls.crt and tls.key, valid for the workers' Service, and the ca.crt that signed workerClientTls.
  workerTls: ""
  # tls.crt and tls.key that coordinators show to workers, and the ca.crt that signed workerTls.
  workerClientTls: ""
  # For the bundled Redis. password: only of A-Za-z0-9._~- since it goes into a URL.
  redisPassword: ""
  # For an external Redis. store: the URL for bases. tables, optional: the URL for the table cache.
  redisUrls: ""
  # For an external Redis with a private CA. ca.crt.
  redisCa: ""
  # For an external Redis that asks its clients for a certificate. tls.crt and tls.key.
  redisClientTls: ""
  # For S3. AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  s3Keys: ""
  # For an S3 server with a private CA. ca.crt.
  s3Ca: ""

# Lets you leave out the TLS, token and password Secrets. Those that you name are still used.
insecure: false

# How long calls in progress may go on when a pod stops. The grace period follows from it.
drainSeconds: 45

# Base sets that provers upload by the way. They have no name, and go when they are unused.
leases:
  # The most that they may take in the store together. The bundled Redis holds 2GiB by default.
  limit: 1GiB
  # How long one stays after the last job that used it.
  seconds: 3600

coordinator:
  replicas: 2
  # The disruption budget: a number, or a percentage.
  maxUnavailable: 1
  # The default budgets add up to 3.25 GiB, and each job may have 12 MiB more in transit. So this
  # limit holds 128 jobs at once. For all 256 that are allowed, give it 7Gi.
  resources:
    requests:
      cpu: 1
    limits:
      memory: 5Gi
  # Any setting by its variable, such as `BUCKETWORKS_AUDIT_RATE: 0.01`.
  env: {}
  # As in a pod.
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The Service with one address for all coordinators, on port 7400. A headless one is made beside it.
service:
  type: ClusterIP
  annotations: {}

# Each pool is a StatefulSet of like workers. A pool that you add takes the keys below, needs
# `replicas` and `resources`, and inherits nothing from this one. `cpu: null` removes this one.
pools:
  cpu:
    replicas: 2
    # The disruption budget: a number, or a percentage. 1 if left out.
    maxUnavailable: 1
    # A worker has a thread for each whole core of its CPU limit, or else of its request. Bases and
    # tables each get 35% of the memory limit, and tasks 20%. Bases also get what tables leave.
    resources:
      limits:
        cpu: 2
        memory: 4Gi
    # Any setting by its variable, such as `BUCKETWORKS_TABLE_MEMORY: 2GiB`.
    env: {}
    # Replaces the image above, as a GPU pool must.
    image: ""
    # As in a pod.
    podLabels: {}
    podAnnotations: {}
    nodeSelector: {}
    tolerations: []
    affinity: {}
    priorityClassName: ""
    runtimeClassName: ""

# With a URL such as s3://bucket/prefix, the bases are kept there instead of in Redis.
s3:
  url: ""
  region: ""
  # A server other than Amazon's, as https://host:port.
  endpoint: ""

# Redis holds the bases for the coordinators, unless S3 does, and caches tables for the workers.
redis:
  # Runs one Redis with a volume. If false, secrets.redisUrls names yours, and the rest is unused.
  bundled: true
  image: redis:7.4.6-bookworm
  # Its data may take half the memory limit. The rest is for rewriting its log.
  resources:
    requests:
      cpu: 500m
    limits:
      memory: 4Gi
  # The volume, which is fixed at the install. No class means the cluster's default.
  storage: 16Gi
  storageClassName: ""
  # As in a pod.
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Lets only coordinators call workers, and only those two call the bundled Redis. The lists hold
# NetworkPolicy peers: by default the namespace's pods. An empty list admits nobody.
networkPolicy:
  enabled: true
  # Who may call the coordinators.
  clients:
    - podSelector: {}
  # Who may read the metrics.
  scrapers:
    - podSelector: {}

# For the Prometheus Operator. Add its Prometheus to networkPolicy.scrapers.
serviceMonitor:
  enabled: false
  # The labels by which that Prometheus selects ServiceMonitors.
  labels: {}
  interval: 15s
