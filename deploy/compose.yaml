# A monitored cluster on one machine; see docs/compose.md. Nothing in it has TLS or tokens, so every
# published port is on loopback.

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-bucketworks: &bucketworks
  <<: *confined
  image: ${BUCKETWORKS_IMAGE:-bucketworks:local}
  # The worker service builds it. A public image of that name would be a stranger's.
  pull_policy: never
  init: true
  read_only: true
  # Longer than the 45 s drain.
  stop_grace_period: 1m

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  args: [RUST_IMAGE, RUNTIME_IMAGE, PYTHON_IMAGE]

x-health: &health
  interval: 3s
  timeout: 3s
  retries: 5
  start_period: 1m

# The image has no HTTP client.
x-ready: &ready
  <<: *health
  test:
    - CMD
    - bash
    - -c
    - >-
      exec 3<>/dev/tcp/127.0.0.1/$${BUCKETWORKS_METRICS_LISTEN##*:}
      && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
      && read -r _ status _ <&3 && [[ $$status == 200 ]]

x-worker: &worker
  <<: *bucketworks
  command: [worker, --insecure]
  healthcheck: *ready
  depends_on: [redis]
  # A worker's budgets are shares of this limit. Without one, each would plan for the whole machine.
  mem_limit: ${WORKER_MEMORY:-4g}

x-worker-environment: &worker-environment
  BUCKETWORKS_LISTEN: 0.0.0.0:7401
  BUCKETWORKS_METRICS_LISTEN: 0.0.0.0:7411
  BUCKETWORKS_REDIS: redis://redis:6379

services:
  coordinator:
    <<: *bucketworks
    command: [coordinator, --insecure]
    environment:
      BUCKETWORKS_LISTEN: 0.0.0.0:7400
      BUCKETWORKS_METRICS_LISTEN: 0.0.0.0:7410
      BUCKETWORKS_STORE: redis://redis:6379
      BUCKETWORKS_WORKER: worker:7401
      BUCKETWORKS_AUDIT_RATE: ${AUDIT_RATE:-0}
    ports: ["127.0.0.1:${COORDINATOR_PORT:-7400}:7400"]
    healthcheck: *ready
    depends_on:
      redis: {condition: service_healthy}
      worker: {condition: service_started}

  worker:
    <<: *worker
    build: {<<: *build, target: cpu}
    environment: *worker-environment
    cpus: ${WORKER_CPUS:-0}
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: ${BUCKETWORKS_GPU_IMAGE:-bucketworks:local-gpu}
    build: {<<: *build, target: gpu}
    environment:
      <<: *worker-environment
      BUCKETWORKS_NAME: gpu
      BUCKETWORKS_BACKEND: cuda
    volumes: ["kernels:/var/cache/bucketworks"]
    networks:
      # The coordinator and Prometheus find workers by this name.
      default: {aliases: [worker]}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  load:
    <<: *bucketworks
    profiles: [load]
    restart: "no"
    command: bench ${LOAD_FLAGS:---log-size 12,16 --concurrency 4 --duration 3600}
    environment:
      BUCKETWORKS_SERVER: http://coordinator:7400
    depends_on:
      coordinator: {condition: service_healthy}

  # It holds bases, which never expire, and cached tables, which do and so can be evicted.
  redis:
    <<: *confined
    image: ${REDIS_IMAGE:-redis:7.4.6-bookworm}
    user: redis
    command: >-
      redis-server --protected-mode no --appendonly yes --save ""
      --maxmemory ${REDIS_MEMORY:-4gb} --maxmemory-policy volatile-lru
    volumes: ["bases:/data"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.2.1}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on: [prometheus]

volumes:
  bases:
  kernels:
  metrics:
