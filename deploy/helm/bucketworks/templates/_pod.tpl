{{/* What every pod has. `own` is the values of the coordinator, of a pool or of Redis. */}}

{{/* Takes `own`, and as `id` the arguments of the selector. */}}
{{- define "bucketworks.podMetadata" -}}
{{- $selector := include "bucketworks.selector" .id | fromYaml -}}
labels: {{- merge $selector (.own.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .own.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes `root` and `own`. */}}
{{- define "bucketworks.podSpec" -}}
{{- /* Links would put variables such as BUCKETWORKS_COORDINATOR_PORT among the settings. */ -}}
enableServiceLinks: false
automountServiceAccountToken: false
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- with get $.own $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The `restricted` Pod Security Standard, and a read-only root. */}}
{{- define "bucketworks.securityContext" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{/* Takes a variable, a Secret and a key. */}}
{{- define "bucketworks.secretEnv" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef:
      name: {{ index . 1 | quote }}
      key: {{ index . 2 }}
{{- end }}

{{/* Takes `own`, `id` and `name`. A pod that is not ready never holds up a node's drain. */}}
{{- define "bucketworks.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  labels: {{- include "bucketworks.labels" .id | nindent 4 }}
spec:
  maxUnavailable: {{ hasKey .own "maxUnavailable" | ternary .own.maxUnavailable 1 | toJson }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "bucketworks.selector" .id | nindent 6 }}
{{- end }}
