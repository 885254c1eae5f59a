global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: slotwise
    static_configs:
      - targets: [router:9121, node-1:9121, node-2:9121, node-3:9121, node-4:9121, node-5:9121, node-6:9121]
    # The fourth shard's nodes are targets only while their names resolve.
    dns_sd_configs:
      - {names: [node-7, node-8], type: A, port: 9121}
    relabel_configs:
      - {source_labels: [__meta_dns_name], regex: (.+), target_label: instance, replacement: "$1:9121"}
