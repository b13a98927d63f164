# For `promtool test rules`: the rules that join series fire when they should, and nothing fires when all is well.
rule_files: [../config/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy network
    interval: 1m
    input_series:
      - { series: 'up{job="neurochain", instance="a"}', values: 1+0x30 }
      - { series: 'neurochain_height{shard="0", instance="a"}', values: 0+30x30 }
      - { series: 'neurochain_status{shard="0", instance="a", status="syncing"}', values: 0+0x30 }
      - { series: 'neurochain_sync_blocks_behind{shard="0", instance="a"}', values: 0+0x30 }
      - { series: 'neurochain_peers{shard="0", instance="a"}', values: 0+0x30 }
      - { series: 'neurochain_validators{shard="0", instance="a"}', values: 1+0x30 }
      - { series: 'neurochain_missed_votes_total{shard="0", instance="a", validator="v"}', values: 0+1x30 }
      - { series: 'neurochain_refunds_total{shard="0", instance="a", peer="1", reason="timeout"}', values: 7+0x30 }
      - { series: 'neurochain_delivery_blocks_left_sum{shard="0", instance="a"}', values: 0+0x30 }
      - { series: 'neurochain_delivery_blocks_left_count{shard="0", instance="a"}', values: 0+0x30 }
      - { series: 'neurochain_newest_protocol_version{shard="0", instance="a"}', values: 2+0x30 }
      - { series: 'neurochain_announced_protocol_version{shard="0", instance="a"}', values: 2+0x30 }
      - { series: 'neurochain_not_ready{shard="0", instance="a", validator="v"}', values: 0+0x30 }
      - { series: 'neurochain_absence_blocks{shard="0", instance="a"}', values: 1000+0x30 }
      - { series: 'neurochain_blocks_missed_in_a_row{shard="0", instance="a", validator="v"}', values: 20+0x30 }
      - { series: 'neurochain_absent{shard="0", instance="a", validator="w"}', values: 0+0x30 }
      - { series: 'neurochain_status{shard="0", instance="a", status="outdated"}', values: 0+0x30 }
      - { series: 'neurochain_channel_state{shard="0", instance="a", peer="1", state="open"}', values: 1+0x30 }
      - { series: 'neurochain_channel_state{shard="0", instance="a", peer="2", state="frozen"}', values: 0+0x30 }
      - { series: 'neurochain_channel_votes_unro{shard="0", instance="a", peer="1", vote="pause"}', values: 0+0x30 }
      - { series: 'neurochain_channel_limit_unro{shard="0", instance="a", peer="1"}', values: 1000+0x30 }
      - { series: 'neurochain_channel_available_unro{shard="0", instance="a", peer="1"}', values: 310+0x30 }
      - { series: 'neurochain_channel_incoming_limit_unro{shard="0", instance="a", peer="1"}', values: 1000+0x30 }
      - { series: 'neurochain_channel_incoming_available_unro{shard="0", instance="a", peer="1"}', values: 310+0x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: a troubled network
    interval: 1m
    input_series:
      - { series: 'neurochain_height{shard="0", instance="a"}', values: 0+30x30 }
      - { series: 'neurochain_status{shard="0", instance="b", status="syncing"}', values: 1+0x30 }
      - { series: 'neurochain_sync_blocks_behind{shard="0", instance="b"}', values: 50+5x30 }
      - { series: 'neurochain_peers{shard="0", instance="c"}', values: 0+0x30 }
      - { series: 'neurochain_validators{shard="0", instance="c"}', values: 4+0x30 }
      - { series: 'neurochain_missed_votes_total{shard="0", instance="a", validator="v"}', values: 0+29x30 }
      - { series: 'neurochain_refunds_total{shard="0", instance="a", peer="1", reason="timeout"}', values: 0+1x30 }
      - { series: 'neurochain_delivery_blocks_left_sum{shard="0", instance="a"}', values: 0+10x30 }
      - { series: 'neurochain_delivery_blocks_left_count{shard="0", instance="a"}', values: 0+10x30 }
      - { series: 'neurochain_newest_protocol_version{shard="0", instance="a"}', values: 2+0x30 }
      - { series: 'neurochain_announced_protocol_version{shard="0", instance="a"}', values: 3+0x30 }
      - { series: 'neurochain_not_ready{shard="0", instance="a", validator="v"}', values: 1+0x30 }
      - { series: 'neurochain_absence_blocks{shard="0", instance="a"}', values: 1000+0x30 }
      - { series: 'neurochain_blocks_missed_in_a_row{shard="0", instance="a", validator="v"}', values: 0+10x30 }
      - { series: 'neurochain_absent{shard="0", instance="a", validator="w"}', values: 1+0x30 }
      - { series: 'neurochain_status{shard="0", instance="a", status="outdated"}', values: 1+0x30 }
      - { series: 'neurochain_channel_state{shard="0", instance="a", peer="1", state="open"}', values: 1+0x30 }
      - { series: 'neurochain_channel_state{shard="0", instance="a", peer="2", state="frozen"}', values: 1+0x30 }
      - { series: 'neurochain_channel_votes_unro{shard="0", instance="a", peer="1", vote="pause"}', values: 5+0x30 }
      - { series: 'neurochain_channel_limit_unro{shard="0", instance="a", peer="1"}', values: 1000+0x30 }
      - { series: 'neurochain_channel_available_unro{shard="0", instance="a", peer="1"}', values: 290+0x30 }
      - { series: 'neurochain_channel_incoming_limit_unro{shard="0", instance="a", peer="1"}', values: 1000+0x30 }
      - { series: 'neurochain_channel_incoming_available_unro{shard="0", instance="a", peer="1"}', values: 290+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="NeurochainNodeNotCatchingUp"}', value: 1 }
          - { labels: '{alertname="NeurochainNodeHasNoPeers"}', value: 1 }
          - { labels: '{alertname="NeurochainValidatorMissesVotes"}', value: 1 }
          - { labels: '{alertname="NeurochainTransfersRefunded"}', value: 1 }
          - { labels: '{alertname="NeurochainTransfersNearDeadline"}', value: 1 }
          - { labels: '{alertname="NeurochainNodeOutdated"}', value: 1 }
          - { labels: '{alertname="NeurochainNodeNeedsUpgrade"}', value: 1 }
          - { labels: '{alertname="NeurochainValidatorNotReady"}', value: 1 }
          - { labels: '{alertname="NeurochainValidatorLosingSeat"}', value: 1 }
          - { labels: '{alertname="NeurochainValidatorLostSeat"}', value: 1 }
          - { labels: '{alertname="NeurochainChannelStopped"}', value: 1 }
          - { labels: '{alertname="NeurochainChannelPauseVoted"}', value: 1 }
          - { labels: '{alertname="NeurochainIncomingLimitNearlyUsed"}', value: 1 }
          - { labels: '{alertname="NeurochainChannelLimitNearlyUsed"}', value: 1 }

  - name: checks that are well, down for changing reasons, and contradicted
    interval: 1m
    input_series:
      - { series: 'neurochain_check_state{shard="0", instance="a", peer="1", state="ok"}', values: 1+0x10 }
      - { series: 'neurochain_check_state{shard="0", instance="a", peer="1", state="behind"}', values: 0+0x10 }
      - { series: 'neurochain_check_disagreements_total{shard="0", instance="a", peer="1"}', values: 3+0x10 }
      - { series: 'neurochain_check_state{shard="0", instance="a", peer="2", state="unreachable"}', values: 1+0x9 0 }
      - { series: 'neurochain_check_state{shard="0", instance="a", peer="2", state="behind"}', values: 0+0x9 1 }
      - { series: 'neurochain_check_state{shard="0", instance="a", peer="3", state="disagrees"}', values: 1+0x10 }
      - { series: 'neurochain_check_disagreements_total{shard="0", instance="a", peer="4"}', values: 0+0x5 1+0x4 }
    promql_expr_test:
      - expr: count by (alertname, peer) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="NeurochainCheckFailing", peer="2"}', value: 1 }
          - { labels: '{alertname="NeurochainCheckDisagrees", peer="3"}', value: 1 }
          - { labels: '{alertname="NeurochainCheckDisagrees", peer="4"}', value: 1 }

  - name: a host that is well, one that is not, and one whose large disk fills up
    interval: 1m
    input_series:
      - { series: 'neurochain_clock_offset_seconds{shard="0", instance="well"}', values: 0.2+0x120 }
      - { series: 'neurochain_clock_offset_seconds{shard="0", instance="ill"}', values: -0.7+0x120 }
      - { series: 'neurochain_open_files{shard="0", instance="well"}', values: 800+0x120 }
      - { series: 'neurochain_open_files{shard="0", instance="ill"}', values: 950+0x120 }
      - { series: 'neurochain_open_files_limit{shard="0", instance="well"}', values: 1024+0x120 }
      - { series: 'neurochain_open_files_limit{shard="0", instance="ill"}', values: 1024+0x120 }
      - { series: 'neurochain_disk_size_bytes{shard="0", instance="well", folder="state"}', values: 1e12+0x120 }
      - { series: 'neurochain_disk_free_bytes{shard="0", instance="well", folder="state"}', values: 4e11-1e7x120 }
      - { series: 'neurochain_disk_size_bytes{shard="0", instance="young", folder="state"}', values: 1e12+0x120 }
      - { series: 'neurochain_disk_free_bytes{shard="0", instance="young", folder="state"}', values: 9e11-1e9x120 }
      - { series: 'neurochain_disk_size_bytes{shard="0", instance="filling", folder="state"}', values: 1e12+0x120 }
      - { series: 'neurochain_disk_free_bytes{shard="0", instance="filling", folder="state"}', values: 4e11-1e8x120 }
      - { series: 'neurochain_disk_free_bytes{shard="0", instance="ill", folder="state"}', values: 4e9+0x120 }
      - { series: 'neurochain_disk_free_bytes{shard="0", instance="ill", folder="blocks"}', values: 4e9+0x120 }
      - { series: 'neurochain_signer_connected{shard="0", instance="well"}', values: 1+0x120 }
      - { series: 'neurochain_signer_connected{shard="0", instance="ill"}', values: 1+0x118 0 0 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="well", le="0.064"}', values: 0+95x120 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="well", le="0.256"}', values: 0+100x120 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="well", le="+Inf"}', values: 0+100x120 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="ill", le="0.064"}', values: 0+10x120 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="ill", le="0.256"}', values: 0+100x120 }
      - { series: 'neurochain_signer_request_seconds_bucket{shard="0", instance="ill", le="+Inf"}', values: 0+100x120 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - { labels: '{alertname="NeurochainClockDrifts", instance="ill"}', value: 1 }
          - { labels: '{alertname="NeurochainFewFilesLeft", instance="ill"}', value: 1 }
          - { labels: '{alertname="NeurochainDiskNearlyFull", instance="ill"}', value: 1 }
          - { labels: '{alertname="NeurochainDiskFillsUp", instance="filling"}', value: 1 }
          - { labels: '{alertname="NeurochainSignerAway", instance="ill"}', value: 1 }
          - { labels: '{alertname="NeurochainSignerSlow", instance="ill"}', value: 1 }

  - name: shards with and without a validator to spare, and an upgrade that was left half done
    interval: 1m
    input_series:
      - { series: 'neurochain_validators{shard="0", instance="a"}', values: 4+0x1450 }
      - { series: 'neurochain_validators_to_spare{shard="0", instance="a"}', values: 1+0x1440 0+0x9 }
      - { series: 'neurochain_validators{shard="1", instance="b"}', values: 4+0x1450 }
      - { series: 'neurochain_validators_to_spare{shard="1", instance="b"}', values: 1+0x1447 0+0x2 }
      - { series: 'neurochain_validators{shard="2", instance="c"}', values: 3+0x1450 }
      - { series: 'neurochain_validators_to_spare{shard="2", instance="c"}', values: 0+0x1450 }
      - { series: 'neurochain_build_info{shard="0", instance="a", version="0.2.0"}', values: 1+0x1450 }
      - { series: 'neurochain_build_info{shard="0", instance="d", version="0.2.0"}', values: 1+0x1450 }
      - { series: 'neurochain_build_info{shard="1", instance="b", version="0.2.0"}', values: 1+0x1450 }
      - { series: 'neurochain_build_info{shard="1", instance="e", version="0.3.0"}', values: 1+0x1450 }
    promql_expr_test:
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 1450m
        exp_samples:
          - { labels: '{alertname="NeurochainNoValidatorToSpare", shard="0"}', value: 1 }
          - { labels: '{alertname="NeurochainReleasesDiffer", shard="1"}', value: 1 }
