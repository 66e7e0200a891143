{{- define "bucketworks.workerEnv" -}}
- name: BUCKETWORKS_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- include "bucketworks.redisEnv" (list . "BUCKETWORKS_REDIS" "tables") }}
{{- end }}

{{- /* The whole cores of a pool. The binary cannot see a request, and would take the node's. */}}
{{- define "bucketworks.threads" -}}
{{- $cpu := .resources.limits.cpu | default (.resources.requests | default dict).cpu }}
{{- $cpu = required "a pool needs a CPU limit or request, which sets its threads" $cpu | toString }}
{{- trimSuffix "m" $cpu | float64 | mulf (hasSuffix "m" $cpu | ternary 0.001 1.0) | int | max 1 }}
{{- end }}

{{- $service := printf "%s-worker" (include "bucketworks.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  labels: {{- include "bucketworks.labels" (list . "worker") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "bucketworks.selector" (list . "worker") | nindent 4 }}
  ports:
    - name: grpc
      port: 7401
      targetPort: grpc
      appProtocol: {{ if .Values.secrets.workerTls }}https{{ else }}grpc{{ end }}

{{- range $pool, $own := .Values.pools }}
{{- if $own }}
{{- $name := include "bucketworks.statefulSetName" (list $ (print "worker-" $pool)) }}
{{- $id := list $ "worker" $pool }}
{{- /*
A worker lingers until a DNS cache of 30 s shows the one that was replaced before it. minReadySeconds
cannot make that pause, since rollouts under the Parallel policy ignore it.
*/}}
{{- $pod := dict
  "root" $ "own" $own "id" $id "name" $name "role" "worker" "port" 7401
  "linger" 35
  "env" (include "bucketworks.workerEnv" $)
  "defaults" (dict
    "BUCKETWORKS_THREADS" (include "bucketworks.threads" $own)
    "BUCKETWORKS_KERNEL_CACHE" "/var/cache/bucketworks")
  "secrets" (dict
    "workerTls" (dict
      "BUCKETWORKS_TLS_CERT" "tls.crt" "BUCKETWORKS_TLS_KEY" "tls.key"
      "BUCKETWORKS_CLIENT_CA" "ca.crt"))
  "scratch" (dict "kernel-cache" "/var/cache/bucketworks" "tmp" "/tmp")
}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
spec:
  replicas: {{ int $own.replicas }}
  serviceName: {{ $service }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "bucketworks.selector" $id | nindent 6 }}
  template:
    metadata: {{- include "bucketworks.podMetadata" $pod | nindent 6 }}
    spec: {{- include "bucketworks.server" $pod | nindent 6 }}
---
{{ include "bucketworks.disruptionBudget" $pod }}
{{- end }}
{{- end }}
