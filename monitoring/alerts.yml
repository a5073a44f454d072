# Alert rules for pfs. They take each cluster to be one Prometheus job whose name
# starts with "pfs". See docs/monitoring.md.
groups:
  - name: pfs
    rules:
      - alert: PfsNoActiveMetadataServer
        expr: count by (job) (up{job=~"pfs.*"}) unless on (job) pfs_meta_active == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No metadata server of {{ $labels.job }} is active
          description: Clients wait, and then fail. Start pfsd meta, or see its log for the state of its database.

      - alert: PfsServerDown
        expr: pfs_cluster_server_up == 0 unless on (job) pfs_cluster_maintenance == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: I/O server {{ $labels.server }} of {{ $labels.job }} is down
          description: Start it. If its disk is lost, replace it with pfsd io --replace, or retire it with pfs remove --lost.

      - alert: PfsGroupsUnavailable
        expr: pfs_cluster_unavailable_groups > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} groups of {{ $labels.job }} have no copy on a running server"
          description: Their files can't be read, and are lost unless one of their servers comes back. See pfs status.

      - alert: PfsFilesDamaged
        expr: pfs_cluster_damaged_files > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} files of {{ $labels.job }} have lost data"
          description: pfs damaged lists them. pfs recover gets back what is left. The alert ends when they are removed or replaced.

      - alert: PfsGroupsUnwritable
        expr: pfs_cluster_unwritable_groups > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} groups of {{ $labels.job }} take no writes, for want of copies"
          description: Their files have a --min-copies. Start the servers that are down, or add one to take the copies.

      - alert: PfsQuarantineNotEmpty
        expr: pfs_cluster_quarantined_objects > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: I/O server {{ $labels.server }} of {{ $labels.job }} has {{ $value }} objects in its quarantine
          description: They may be the last copies of some bytes. See pfs quarantine list, and then pfs recover or pfs quarantine purge.

      - alert: PfsMetadataAtRisk
        expr: pfs_cluster_metadata_at_risk_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Only one disk has the last {{ $value | humanizeDuration }} of the metadata of {{ $labels.job }}
          description: No I/O server on another disk keeps its changes. See pfs status and the metadata server's log. pfs backup saves them by hand.

      - alert: PfsTooFewLogServers
        expr: >-
          pfs_cluster_metadata_log_servers < 2 and pfs_cluster_inodes > 1
          and on (job) count by (job) (pfs_cluster_server_up) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} I/O servers of {{ $labels.job }} keep the log of its metadata
          description: Two should. Start the servers that are down, or see the metadata server's log for why they don't take it.

      - alert: PfsAuditPending
        expr: pfs_cluster_auditing_groups > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The files of {{ $value }} groups of {{ $labels.job }} have not been examined since a loss
          description: Until they are, the count of damaged files may be too low. pfs status shows the servers that are down.

      - alert: PfsGroupsDegraded
        expr: pfs_cluster_degraded_groups > pfs_cluster_unavailable_groups
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Groups of {{ $labels.job }} have fewer copies than were asked for
          description: Start the servers that are down, or add one to take the copies. pfs status shows how far healing has come.

      - alert: PfsChecksumErrors
        expr: increase(pfs_io_checksum_errors_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: I/O server {{ $labels.server }} of {{ $labels.job }} has found damaged data
          description: Check its disk. pfs scrub repairs the data from other copies, or else names the files.

      - alert: PfsDiskNearlyFull
        expr: pfs_server_disk_available_bytes / pfs_server_disk_size_bytes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Server {{ $labels.server }} of {{ $labels.job }} has {{ $value | humanizePercentage }} of its disk left
          description: Remove files, or add an I/O server and run pfs rebalance.

      - alert: PfsDiskShortOfInodes
        expr: pfs_server_disk_available_inodes / pfs_server_disk_inodes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Server {{ $labels.server }} of {{ $labels.job }} has {{ $value | humanizePercentage }} of its disk's inodes left
          description: Without inodes it takes no new files, however many bytes are free. See pfs df --inodes. Remove files, or add an I/O server and run pfs rebalance.

      - alert: PfsDiskFilling
        expr: >-
          pfs_server_disk_available_bytes / pfs_server_disk_size_bytes < 0.25
          and predict_linear(pfs_server_disk_available_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk of server {{ $labels.server }} of {{ $labels.job }} is full within a day
          description: Remove files, or add an I/O server and run pfs rebalance.

      - alert: PfsParityDegraded
        expr: pfs_cluster_parity_degraded_sets > 0 or pfs_cluster_parity_rebuilding_files > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Files with parity in {{ $labels.job }} would survive the loss of fewer servers than they should
          description: Start the servers that are down, or add some, so that their objects can be rebuilt. See pfs status.

      - alert: PfsTieringFails
        expr: pfs_cluster_tier_failing_rules > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Tiering can't move some files in {{ $value }} folders of {{ $labels.job }}
          description: Their pool may fill up. pfs tier status says why.

      - alert: PfsPoolNearlyFull
        expr: pfs_pool_available_bytes / pfs_pool_size_bytes < 0.1 and on (job) count by (job) (pfs_pool_groups) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} of {{ $labels.job }} has {{ $value | humanizePercentage }} of its space left
          description: When it is full, its files get ENOSPC even if other pools have room. Move some with pfs migrate --pool, or add an I/O server to it.

      - alert: PfsGroupsStranded
        expr: pfs_pool_stranded_groups > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups of pool {{ $labels.pool }} of {{ $labels.job }} have a copy outside it, with nowhere to go"
          description: The data stays in service on servers of other pools. Start an I/O server in the pool, or make room there. See pfs status.

      - alert: PfsUnhealthy
        expr: pfs_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails its health check"
          description: http://{{ $labels.instance }}/healthz says why.

      - alert: PfsTargetDown
        expr: up{job=~"pfs.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus"
          description: A daemon or mount has stopped, or runs without --metrics.

      - alert: PfsBackupOld
        expr: time() - pfs_cluster_last_backup_timestamp_seconds > 3 * 3600 and pfs_cluster_inodes > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The metadata of {{ $labels.job }} has no backup from the last three hours
          description: The metadata server's log says why the I/O servers take none. pfs backup makes one by hand.

      - alert: PfsSlowCommits
        expr: histogram_quantile(0.9, rate(pfs_meta_commit_duration_seconds_bucket[5m])) > 0.3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The metadata store of {{ $labels.job }} takes {{ $value | humanizeDuration }} to commit
          description: Every create, rename and remove waits for that. Check the metadata server's disk or database.

      - alert: PfsClientsEvicted
        expr: increase(pfs_meta_evictions_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The metadata server of {{ $labels.job }} has evicted a client
          description: It lost its locks and any buffered writes. The metadata server's log names it.

      - alert: PfsMountErrors
        expr: increase(pfs_mount_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Programs get EIO or ENOSPC from the mount at {{ $labels.instance }}
          description: The mount's log has the cause of EIO, and pfs df shows the space.

      - alert: PfsMaintenanceLeftOn
        expr: pfs_cluster_maintenance == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has been in maintenance for 12 hours"
          description: Copies on servers that are away are not made anew until pfs maintenance off.

      - alert: PfsQuotaNearlyFull
        expr: >-
          label_replace(pfs_quota_used_bytes / pfs_quota_hard_limit_bytes, "resource", "bytes", "", "") > 0.9
          or label_replace(pfs_quota_used_files / pfs_quota_hard_limit_files, "resource", "files", "", "") > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.id }} of {{ $labels.job }} is at {{ $value | humanizePercentage }} of its hard limit on {{ $labels.resource }}"
          description: At the limit, its programs get "Disk quota exceeded". Have files removed, or raise the limit with pfs quota set.

      - alert: PfsQuotaGraceEnding
        expr: pfs_quota_grace_left_seconds > 0 and pfs_quota_grace_left_seconds < 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.id }} of {{ $labels.job }} has {{ $value | humanizeDuration }} left to get under its soft limit on {{ $labels.resource }}"
          description: After that the soft limit acts as a hard one. Have files removed, or give more time or room with pfs quota set.

      - alert: PfsQuotaGraceExpired
        expr: pfs_quota_grace_expired_accounts > 0
        labels: {severity: warning}
        annotations:
          summary: "The grace time for {{ $labels.resource }} has run out for {{ $value }} {{ $labels.kind }} quotas of {{ $labels.job }}"
          description: Their programs get "Disk quota exceeded" until they are under the soft limit. pfs quota list shows them.
