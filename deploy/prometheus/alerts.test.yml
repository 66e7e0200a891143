# For `promtool test rules`. Each alert is checked to be quiet, and later to fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A coordinator that stops is missed, even beside another cluster
    interval: 1m
    input_series:
      - series: bucketworks_workers{namespace="a"}
        values: 2x4 stale
      - series: bucketworks_workers{namespace="b"}
        values: 2x20
    alert_rule_test:
      - {alertname: BucketworksNoCoordinator, eval_time: 5m, exp_alerts: []}
      - alertname: BucketworksNoCoordinator
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: No coordinator answers Prometheus.}

  - name: A coordinator that never started is missed
    interval: 1m
    alert_rule_test:
      - {alertname: BucketworksNoCoordinator, eval_time: 0m, exp_alerts: []}
      - alertname: BucketworksNoCoordinator
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No coordinator answers Prometheus.}

  - name: One coordinator without workers is enough
    interval: 1m
    input_series:
      - series: bucketworks_workers{namespace="a", instance="1"}
        values: 2x4 0x10
      - series: bucketworks_workers{namespace="a", instance="2"}
        values: 2x20
    alert_rule_test:
      - {alertname: BucketworksNoWorkers, eval_time: 5m, exp_alerts: []}
      - alertname: BucketworksNoWorkers
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: A coordinator has no worker that can take work.}

  - name: Bad input neither counts as failure nor dilutes it
    interval: 1m
    input_series:
      - series: bucketworks_jobs_total{namespace="a", outcome="ok"}
        values: 0+90x30
      - series: bucketworks_jobs_total{namespace="a", outcome="refused"}
        values: 0+900x30
      - series: bucketworks_jobs_total{namespace="a", outcome="failed"}
        values: 0+1x10 20+10x20
    alert_rule_test:
      - {alertname: BucketworksJobsFailing, eval_time: 16m, exp_alerts: []}
      - alertname: BucketworksJobsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: 10% of jobs fail.}

  - name: One disagreement is enough
    interval: 1m
    input_series:
      - series: bucketworks_audits_total{namespace="a", outcome="agreed"}
        values: 0+9x30
      - series: bucketworks_audits_total{namespace="a", outcome="settled"}
        values: 0x10 1x20
    alert_rule_test:
      - {alertname: BucketworksWrongResult, eval_time: 10m, exp_alerts: []}
      - alertname: BucketworksWrongResult
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: An audit found a wrong partial sum in the last hour.}

  - name: The store fails
    interval: 1m
    input_series:
      - series: bucketworks_store_operation_duration_seconds_count{namespace="a", outcome="ok"}
        values: 0+75x30
      - series: bucketworks_store_operation_duration_seconds_count{namespace="a", outcome="failed"}
        values: 0+1x10 35+25x20
    alert_rule_test:
      - {alertname: BucketworksStoreFailing, eval_time: 15m, exp_alerts: []}
      - alertname: BucketworksStoreFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: 25% of calls to the base store fail.}

  - name: A worker runs, but a coordinator does without it
    interval: 1m
    input_series:
      - series: bucketworks_worker_threads{namespace="a", worker="1"}
        values: 8x30
      - series: bucketworks_worker_threads{namespace="a", worker="2"}
        values: 8x30
      - series: bucketworks_workers{namespace="a"}
        values: 2x10 1x20
    alert_rule_test:
      - {alertname: BucketworksWorkersUnused, eval_time: 15m, exp_alerts: []}
      - alertname: BucketworksWorkersUnused
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: A coordinator cannot use 1 of the workers that are running.}

  - name: Full workers are not failing ones
    interval: 1m
    input_series:
      - series: bucketworks_task_attempts_total{namespace="a", outcome="ok"}
        values: 0+40x40
      - series: bucketworks_task_attempts_total{namespace="a", outcome="overloaded"}
        values: 0+40x40
      - series: bucketworks_task_attempts_total{namespace="a", outcome="failed"}
        values: 0+1x10 30+20x30
    alert_rule_test:
      - {alertname: BucketworksTasksFailing, eval_time: 20m, exp_alerts: []}
      - alertname: BucketworksTasksFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: 20% of calls to workers fail.}

  - name: Overload lasts
    interval: 1m
    input_series:
      - series: bucketworks_jobs_total{namespace="a", outcome="ok"}
        values: 0+50x40
      - series: bucketworks_jobs_total{namespace="a", outcome="overloaded"}
        values: 0+1x10 60+50x30
    alert_rule_test:
      - {alertname: BucketworksJobsRejected, eval_time: 20m, exp_alerts: []}
      - alertname: BucketworksJobsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: 50% of jobs are rejected for overload.}

  - name: The coordinators' backlogs add up
    interval: 1m
    input_series:
      - series: bucketworks_backlog_seconds{namespace="a", instance="1"}
        values: 20x40
      - series: bucketworks_backlog_seconds{namespace="a", instance="2"}
        values: 5x10 25x30
    alert_rule_test:
      - {alertname: BucketworksBacklog, eval_time: 20m, exp_alerts: []}
      - alertname: BucketworksBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: The workers need 45s for the tasks that they hold.}

  - name: A restart of Redis passes, and a full one does not
    interval: 1m
    input_series:
      - series: bucketworks_table_cache_faults_total{namespace="a", fault="unavailable"}
        values: 0x2 9x40
      - series: bucketworks_table_cache_faults_total{namespace="a", fault="full"}
        values: 0x10 1+1x30
    alert_rule_test:
      - {alertname: BucketworksTableCacheFaults, eval_time: 20m, exp_alerts: []}
      - alertname: BucketworksTableCacheFaults
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, fault: full}
            exp_annotations: {summary: The table cache keeps being full.}

  - name: A table fails on one worker
    interval: 1m
    input_series:
      - series: bucketworks_table_failures_total{namespace="a", worker="w1"}
        values: 0x10 1x10
      - series: bucketworks_table_failures_total{namespace="a", worker="w2"}
        values: 0x20
    alert_rule_test:
      - {alertname: BucketworksTablesFailing, eval_time: 10m, exp_alerts: []}
      - alertname: BucketworksTablesFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, worker: w1}
            exp_annotations: {summary: Worker w1 could not build a table.}

  - name: A small label that is turned away shows beside a large one
    interval: 1m
    input_series:
      - series: bucketworks_label_jobs_total{namespace="a", label="large", outcome="ok"}
        values: 0+900x40
      - series: bucketworks_label_jobs_total{namespace="a", label="small", outcome="ok"}
        values: 0+1x40
      - series: bucketworks_label_jobs_total{namespace="a", label="small", outcome="overloaded"}
        values: 0x10 3+3x30
    alert_rule_test:
      - {alertname: BucketworksLabelRejected, eval_time: 15m, exp_alerts: []}
      - alertname: BucketworksLabelRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, label: small}
            exp_annotations: {summary: 75% of the jobs of small are rejected.}

  - name: Only the waits of urgent jobs count
    interval: 1m
    input_series:
      - series: bucketworks_wait_duration_seconds_sum{namespace="a", class="low", resource="worker"}
        values: 0+900x40
      - series: bucketworks_wait_duration_seconds_count{namespace="a", class="low", resource="worker"}
        values: 0+10x40
      - series: bucketworks_wait_duration_seconds_sum{namespace="a", class="high", resource="worker"}
        values: 0x10 20+20x30
      - series: bucketworks_wait_duration_seconds_count{namespace="a", class="high", resource="worker"}
        values: 0+10x40
    alert_rule_test:
      - {alertname: BucketworksUrgentJobsWaiting, eval_time: 15m, exp_alerts: []}
      - alertname: BucketworksUrgentJobsWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, resource: worker}
            exp_annotations: {summary: Jobs of high priority wait 2s for worker.}

  - name: Leases are not counted once for each coordinator, or where they are turned off
    interval: 1m
    input_series:
      - series: bucketworks_leased_bytes{namespace="a", instance="1"}
        values: 60x20 95x30
      - series: bucketworks_leased_bytes{namespace="a", instance="2"}
        values: 60x20 95x30
      - series: bucketworks_lease_limit_bytes{namespace="a", instance="1"}
        values: 100x50
      - series: bucketworks_leased_bytes{namespace="b"}
        values: 60x50
      - series: bucketworks_lease_limit_bytes{namespace="b"}
        values: 0x50
    alert_rule_test:
      - {alertname: BucketworksLeasesFull, eval_time: 30m, exp_alerts: []}
      - alertname: BucketworksLeasesFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: Leased sets take 95% of their limit.}

  - name: One failed lookup is no outage
    interval: 1m
    input_series:
      - series: bucketworks_dns_failures_total{namespace="a"}
        values: 0 1x20 30+30x20
    alert_rule_test:
      - {alertname: BucketworksDnsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: BucketworksDnsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: A coordinator cannot look its workers up.}

  - name: A remote worker without TLS
    interval: 1m
    input_series:
      - series: bucketworks_plaintext_workers{namespace="a"}
        values: 0x5 2x5
    alert_rule_test:
      - {alertname: BucketworksPlaintextWorkers, eval_time: 5m, exp_alerts: []}
      - alertname: BucketworksPlaintextWorkers
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: Scalars that arrive under TLS go on to remote workers in plain text.

  - name: One certificate comes within a week of its end, and is then renewed
    interval: 1m
    input_series:
      # A week and ten minutes after the start.
      - series: bucketworks_certificate_expiry_timestamp_seconds{namespace="a", flag="tls-cert"}
        values: 605400x30 9000000x10
      - series: bucketworks_certificate_expiry_timestamp_seconds{namespace="a", flag="client-ca"}
        values: 9000000x41
    alert_rule_test:
      - {alertname: BucketworksCertificateExpiring, eval_time: 14m, exp_alerts: []}
      - alertname: BucketworksCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, flag: tls-cert}
            exp_annotations: {summary: A certificate in --tls-cert has less than a week left.}
      - {alertname: BucketworksCertificateExpiring, eval_time: 35m, exp_alerts: []}

  - name: A key that follows its certificate late passes, and a bad file does not
    interval: 1m
    input_series:
      - series: bucketworks_reload_failing{namespace="a", files="server"}
        values: 0x4 1 0x15
      - series: bucketworks_reload_failing{namespace="a", files="tokens"}
        values: 0x9 1x11
    alert_rule_test:
      - {alertname: BucketworksReloadFailing, eval_time: 12m, exp_alerts: []}
      - alertname: BucketworksReloadFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, files: tokens}
            exp_annotations: {summary: A server cannot use its new files for tokens.}

  - name: One worker cuts most of its tasks
    interval: 1m
    input_series:
      - series: bucketworks_worker_tasks_total{namespace="a", worker="w1", outcome="ok"}
        values: 0+10x60
      - series: bucketworks_worker_cut_tasks_total{namespace="a", worker="w1"}
        values: 0+9x60
      - series: bucketworks_worker_tasks_total{namespace="a", worker="w2", outcome="ok"}
        values: 0+10x60
      - series: bucketworks_worker_cut_tasks_total{namespace="a", worker="w2"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: BucketworksTasksCut, eval_time: 25m, exp_alerts: []}
      - alertname: BucketworksTasksCut
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, worker: w1}
            exp_annotations: {summary: Worker w1 cuts most of its tasks to fit its memory.}
