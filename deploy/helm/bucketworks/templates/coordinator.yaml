{{- define "bucketworks.coordinatorEnv" -}}
- name: BUCKETWORKS_WORKER
  value: {{ include "bucketworks.workerHost" . }}:7401
{{- if (.Values.s3).url }}
- name: BUCKETWORKS_STORE
  value: {{ .Values.s3.url | quote }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
{{ include "bucketworks.secretEnv" (list . $.Values.secrets.s3Keys .) }}
{{- end }}
{{- with .Values.s3.region }}
- name: AWS_REGION
  value: {{ quote . }}
{{- end }}
{{- with .Values.s3.endpoint }}
- name: AWS_ENDPOINT_URL
  value: {{ quote . }}
- name: AWS_ALLOW_HTTP
  value: {{ hasPrefix "http:" . | quote }}
{{- end }}
{{- else }}
{{- include "bucketworks.redisEnv" (list . "BUCKETWORKS_STORE" "store") }}
{{- end }}
{{- end }}

{{- $name := printf "%s-coordinator" (include "bucketworks.name" .) }}
{{- $id := list . "coordinator" }}
{{- /* An upgrade that reuses the values of an earlier chart has no `leases`. */}}
{{- $leases := dict }}
{{- with .Values.leases }}
  {{- $leases = dict "BUCKETWORKS_LEASE_LIMIT" .limit "BUCKETWORKS_LEASE_TIME" .seconds }}
{{- end }}
{{- $pod := dict
  "root" . "own" .Values.coordinator "id" $id "name" $name "role" "coordinator" "port" 7400
  "linger" 5
  "env" (include "bucketworks.coordinatorEnv" .)
  "defaults" $leases
  "secrets" (dict
    "coordinatorTls" (dict "BUCKETWORKS_TLS_CERT" "tls.crt" "BUCKETWORKS_TLS_KEY" "tls.key")
    "tokens" (dict "BUCKETWORKS_TOKENS" "tokens")
    "workerClientTls" (dict
      "BUCKETWORKS_CLIENT_CERT" "tls.crt" "BUCKETWORKS_CLIENT_KEY" "tls.key"
      "BUCKETWORKS_WORKER_CA" "ca.crt"))
}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
spec:
  replicas: {{ int .Values.coordinator.replicas }}
  {{- /* An old pod stays until a DNS cache of 30 s, and then the clients, know the new one. */}}
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "bucketworks.selector" $id | nindent 6 }}
  template:
    metadata: {{- include "bucketworks.podMetadata" $pod | nindent 6 }}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "bucketworks.selector" $id | nindent 14 }}
      {{- include "bucketworks.server" $pod | nindent 6 }}
---
{{ include "bucketworks.disruptionBudget" $pod }}
{{- /* A mesh would take a port named grpc for plain text. */}}
{{- $port := dict
  "name" "grpc" "port" 7400 "targetPort" "grpc"
  "appProtocol" (empty .Values.secrets.coordinatorTls | ternary "grpc" "https")
}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "bucketworks.selector" $id | nindent 4 }}
  ports: {{- list $port | toYaml | nindent 4 }}
{{- /* The host of this one has the address of every ready pod, so one client can use them all. */}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}s
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "bucketworks.selector" $id | nindent 4 }}
  ports: {{- list $port | toYaml | nindent 4 }}
