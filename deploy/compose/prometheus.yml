global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: anteroom
    static_configs:
      - targets: [gateway-1:9090, gateway-2:9090]
