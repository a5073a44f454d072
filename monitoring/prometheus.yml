# An example. Name each daemon and mount by its --metrics address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: pfs
    static_configs:
      - targets: ["head:9334", "node1:9335", "node2:9335", "client1:9333"]
