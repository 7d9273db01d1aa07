# Alert rules for Prometheus. The first expects the scrape job to be named wirehare, and the last
# needs the series of each queue.
groups:
  - name: wirehare
    rules:
      - alert: WirehareDown
        expr: up{job="wirehare"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}"
      - alert: WireharePublishersBlocked
        expr: wirehare_vhosts_blocked > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} blocks publishers; wirehare-ctl status says why"
      - alert: WirehareMemoryHigh
        expr: wirehare_memory_used_bytes / wirehare_memory_limit_bytes > 0.75
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its memory alarm"
      - alert: WirehareDiskSpaceLow
        expr: rabbitmq_disk_space_available_bytes < 2 * rabbitmq_disk_space_available_limit_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its disk alarm"
      - alert: WirehareDiskFailing
        expr: wirehare_disk_failing > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} gives errors, or does not answer"
      - alert: WirehareStoreDamaged
        expr: wirehare_disk_damage_total > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has found damaged data; see its log"
      - alert: WirehareCoreSaturated
        expr: rate(wirehare_core_busy_seconds_total[5m]) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The thread {{ $labels.thread }} of {{ $labels.instance }} has no time to spare"
      - alert: WirehareLoginsFailing
        expr: rate(rabbitmq_auth_attempts_failed_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing logins over {{ $labels.protocol }}"
      - alert: WirehareStreamOvertaken
        expr: increase(wirehare_stream_messages_overtaken_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Retention on {{ $labels.instance }} removed messages that were still unread"
      - alert: WirehareLinkDown
        expr: wirehare_nic_link_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The link of {{ $labels.instance }} is down, so no client can reach it"
      - alert: WirehareDuplicateAddress
        expr: wirehare_nic_duplicate_address == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Another host has the IPv6 address of {{ $labels.instance }}"
      - alert: WirehareBondDegraded
        expr: wirehare_nic_member_state{state!~"active|backup"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A member of the bond of {{ $labels.instance }} cannot carry traffic"
      - alert: WirehareFramesMissed
        expr: rate(wirehare_nic_receive_missed_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A data core of {{ $labels.instance }} falls behind its card"
      - alert: WirehareNoPrimary
        expr: wirehare_cluster_has_primary == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} knows of no primary"
      - alert: WirehareTooFewCopies
        expr: wirehare_cluster_too_few_copies == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} blocks publishers until another node is in sync"
      - alert: WirehareClusterDegraded
        expr: wirehare_cluster_problems > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} sees a problem; run wirehare-ctl cluster_status"
      - alert: WirehareQueueStalled
        expr: >-
          wirehare_queue_oldest_message_age_seconds > 900
          unless on (instance, vhost, queue)
          {__name__=~"rabbitmq_(detailed_)?queue_info", queue_type="rabbit_stream_queue"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message in {{ $labels.queue }} has waited for over 15 minutes"
