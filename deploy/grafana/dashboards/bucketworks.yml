apiVersion: 1
providers:
  - name: bucketworks
    folder: Bucketworks
    type: file
    options:
      path: /etc/grafana/dashboards
