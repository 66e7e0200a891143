{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "bucketworks.name" . }}
{{- /* A Service of their own keeps the metrics off the clients' load balancer. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "bucketworks.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  {{- /* It selects Redis too, which has no port of this name and so no target. */}}
  selector: {{- include "bucketworks.selector" (list .) | nindent 4 }}
  ports:
    - name: metrics
      port: 7410
      targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  {{- $labels := include "bucketworks.labels" (list . "metrics") | fromYaml }}
  labels: {{- mergeOverwrite $labels (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "bucketworks.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: bucketworks-$1
{{- end }}
