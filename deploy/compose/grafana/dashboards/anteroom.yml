apiVersion: 1
providers:
  - name: Anteroom
    options: { path: /etc/grafana/dashboards }
