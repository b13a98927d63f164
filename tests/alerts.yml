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
