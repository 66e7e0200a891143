global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Dashboards and alerts tell clusters apart by `namespace`, which Kubernetes would supply.
scrape_configs:
  - job_name: bucketworks-coordinator
    static_configs:
      - targets: ["coordinator:7410"]
        labels: {namespace: compose}

  - job_name: bucketworks-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 7411
        refresh_interval: 5s
    relabel_configs:
      - {target_label: namespace, replacement: compose}
