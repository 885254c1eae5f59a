groups:
  - name: slotwise
    rules:
      - alert: SlotwiseNodeDown
        expr: up{job=~"slotwise.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SlotwiseSlotsNotServed
        expr: max(slotwise_cluster_slots_ok) < 16384
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value }} of 16384 slots are served. `slotwise cluster check` names the remedy."

      - alert: SlotwiseOnlyCopy
        expr: slotwise_is_primary == 1 and on (instance) slotwise_cluster_shard_in_sync < 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no replica in sync, so it cannot fail over."

      - alert: SlotwiseNotReady
        expr: slotwise_ready == 0 or slotwise_router_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz gives the reason."

      - alert: SlotwiseLogFailing
        expr: slotwise_log_write_ok == 0
        for: 0s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its log, and refuses writes."

      - alert: SlotwiseEngineStuck
        expr: slotwise_engine_silence_seconds > 5
        for: 0s
        labels: {severity: critical}
        annotations:
          summary: "One command has held up {{ $labels.instance }} for {{ $value | humanizeDuration }}."

      - alert: SlotwiseMemoryNearlyFull
        expr: slotwise_memory_used_bytes / (slotwise_memory_max_bytes > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory."

      - alert: SlotwiseTooManyClients
        expr: slotwise_connected_clients / slotwise_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of maxclients."

      - alert: SlotwiseRouterCannotReachAShard
        expr: rate(slotwise_router_errors_total{code="CLUSTERDOWN"}[1m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.instance }} get CLUSTERDOWN."
