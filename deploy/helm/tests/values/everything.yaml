imagePullSecrets: [{name: pull}]
drainSeconds: 600
coordinator:
  replicas: 3
  maxUnavailable: 34%
  podLabels: &labels {team: provers, app.kubernetes.io/name: other}
  podAnnotations: &annotations {note: "1"}
  nodeSelector: &nodes {kubernetes.io/arch: amd64}
  tolerations: &tolerations [{key: provers, operator: Exists}]
  affinity: &affinity
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: web}}}
  priorityClassName: provers
service:
  type: LoadBalancer
  annotations: *annotations
pools:
  cpu:
    maxUnavailable: 0
    podLabels: *labels
    podAnnotations: *annotations
    nodeSelector: *nodes
    tolerations: *tolerations
    affinity: *affinity
    priorityClassName: provers
redis:
  storage: 1Ti
  storageClassName: fast
  podLabels: *labels
  podAnnotations: *annotations
  nodeSelector: *nodes
  tolerations: *tolerations
  affinity: *affinity
  priorityClassName: provers
networkPolicy:
  clients: [{ipBlock: {cidr: 10.0.0.0/8}}]
  scrapers: []
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
  interval: 1m
