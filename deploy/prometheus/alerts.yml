# docs/monitoring.md says what to do about each alert. None depends on the name of a scrape job.
groups:
  - name: bucketworks
    rules:
      - alert: BucketworksNoCoordinator
        expr: |
          group by (namespace) (last_over_time(bucketworks_workers[1d]))
            unless group by (namespace) (bucketworks_workers)
          or absent_over_time(bucketworks_workers[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator answers Prometheus.

      - alert: BucketworksNoWorkers
        expr: min by (namespace) (bucketworks_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A coordinator has no worker that can take work.

      - alert: BucketworksJobsFailing
        expr: |
          sum by (namespace) (rate(bucketworks_jobs_total{outcome="failed"}[5m]))
            / sum by (namespace) (rate(bucketworks_jobs_total{outcome=~"ok|failed"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of jobs fail."

      - alert: BucketworksWrongResult
        expr: |
          sum by (namespace) (increase(bucketworks_audits_total{outcome!="agreed"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: An audit found a wrong partial sum in the last hour.

      - alert: BucketworksStoreFailing
        expr: |
          sum by (namespace) (rate(bucketworks_store_operation_duration_seconds_count{outcome="failed"}[5m]))
            / sum by (namespace) (rate(bucketworks_store_operation_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to the base store fail."

      - alert: BucketworksPlaintextWorkers
        expr: max by (namespace) (bucketworks_plaintext_workers) > 0
        labels: {severity: critical}
        annotations:
          summary: Scalars that arrive under TLS go on to remote workers in plain text.

      - alert: BucketworksCertificateExpiring
        expr: |
          min by (namespace, flag) (bucketworks_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A certificate in --{{ $labels.flag }} has less than a week left.

      - alert: BucketworksReloadFailing
        expr: max by (namespace, files) (bucketworks_reload_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server cannot use its new files for {{ $labels.files }}.

      - alert: BucketworksWorkersUnused
        expr: |
          count by (namespace) (bucketworks_worker_threads) - min by (namespace) (bucketworks_workers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A coordinator cannot use {{ $value }} of the workers that are running.

      - alert: BucketworksTasksFailing
        expr: |
          sum by (namespace) (rate(bucketworks_task_attempts_total{outcome="failed"}[5m]))
            / sum by (namespace) (rate(bucketworks_task_attempts_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to workers fail."

      - alert: BucketworksJobsRejected
        expr: |
          sum by (namespace) (rate(bucketworks_jobs_total{outcome="overloaded"}[5m]))
            / sum by (namespace) (rate(bucketworks_jobs_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of jobs are rejected for overload."

      - alert: BucketworksLabelRejected
        expr: |
          sum by (namespace, label) (rate(bucketworks_label_jobs_total{outcome="overloaded"}[5m]))
            / sum by (namespace, label) (rate(bucketworks_label_jobs_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs of {{ $labels.label }} are rejected."

      - alert: BucketworksUrgentJobsWaiting
        expr: |
          sum by (namespace, resource) (rate(bucketworks_wait_duration_seconds_sum{class="high"}[5m]))
            / sum by (namespace, resource) (rate(bucketworks_wait_duration_seconds_count{class="high"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs of high priority wait {{ $value | humanizeDuration }} for {{ $labels.resource }}.

      - alert: BucketworksLeasesFull
        expr: |
          max by (namespace) (bucketworks_leased_bytes)
            / min by (namespace) (bucketworks_lease_limit_bytes > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Leased sets take {{ $value | humanizePercentage }} of their limit.

      - alert: BucketworksDnsFailing
        expr: sum by (namespace) (increase(bucketworks_dns_failures_total[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A coordinator cannot look its workers up.

      - alert: BucketworksTasksCut
        expr: |
          sum by (namespace, worker) (rate(bucketworks_worker_cut_tasks_total[10m]))
            / sum by (namespace, worker) (rate(bucketworks_worker_tasks_total[10m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} cuts most of its tasks to fit its memory.

      - alert: BucketworksBacklog
        expr: sum by (namespace) (avg_over_time(bucketworks_backlog_seconds[2m])) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The workers need {{ $value | humanizeDuration }} for the tasks that they hold.

      - alert: BucketworksTableCacheFaults
        expr: sum by (namespace, fault) (increase(bucketworks_table_cache_faults_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The table cache keeps being {{ $labels.fault }}.

      - alert: BucketworksTablesFailing
        expr: sum by (namespace, worker) (increase(bucketworks_table_failures_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} could not build a table.
