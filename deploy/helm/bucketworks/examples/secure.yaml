# The Secrets that docs/kubernetes.md makes.
secrets:
  coordinatorTls: coordinator-tls
  tokens: tokens
  workerTls: worker-tls
  workerClientTls: worker-client-tls
  redisPassword: redis-password
