{{- if .Values.redis.bundled }}
{{- $name := include "bucketworks.statefulSetName" (list . "redis") }}
{{- $id := list . "redis" }}
{{- $own := .Values.redis }}
{{- $pod := dict "root" . "own" $own "id" $id }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
spec:
  selector: {{- include "bucketworks.selector" $id | nindent 4 }}
  ports:
    - name: redis
      port: 6379
      targetPort: redis
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "bucketworks.labels" $id | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  {{- /* Under the default policy, an upgrade cannot replace a pod that never became ready. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "bucketworks.selector" $id | nindent 6 }}
  template:
    metadata: {{- include "bucketworks.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "bucketworks.podSpec" $pod | nindent 6 }}
      {{- /* The image's own user. */}}
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: redis
          image: {{ $own.image | quote }}
          {{- /* Standard input keeps the password out of the arguments. Only tables have a TTL. */}}
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              bind 0.0.0.0
              protected-mode no
              requirepass "$REDISCLI_AUTH"
              dir /data
              appendonly yes
              save ""
              maxmemory $((MEMORY_LIMIT / 2))
              maxmemory-policy volatile-lru
              END
          env:
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
            {{- with .Values.secrets.redisPassword }}
            {{- include "bucketworks.secretEnv" (list "REDISCLI_AUTH" . "password") | nindent 12 }}
            {{- end }}
          ports:
            - name: redis
              containerPort: 6379
          {{- /* Redis listens while it loads its log, but does not answer PONG. */}}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- include "bucketworks.securityContext" . | nindent 10 }}
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $own.storage }}
{{- end }}
