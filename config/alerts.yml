# Prometheus alert rules. Name this file under `rule_files`, and scrape /metrics of every node and
# relayer in jobs whose names start with "neurochain".
groups:
  - name: neurochain-nodes
    rules:
      - alert: NeurochainProcessDown
        expr: up{job=~"neurochain.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log and start it."

      - alert: NeurochainNodeDiverged
        expr: neurochain_status{status="diverged"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reproduce a certified block. Check its version, then run neurochain snapshot fetch."

      - alert: NeurochainNodeOutdated
        expr: neurochain_status{status="outdated"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not run shard {{ $labels.shard }}'s protocol version. Install a newer release."

      - alert: NeurochainNodeNeedsUpgrade
        expr: neurochain_announced_protocol_version > neurochain_newest_protocol_version
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} stops when shard {{ $labels.shard }} begins protocol version {{ $value }}. Install a release that runs it."

      - alert: NeurochainNodeStranded
        expr: neurochain_status{status="stranded"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is further behind than its peers' history. Run neurochain snapshot fetch."

      - alert: NeurochainNodeStalled
        expr: neurochain_status{status="stalled"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} sees no new block of shard {{ $labels.shard }}. Its /health names the missing votes."

      - alert: NeurochainNodeNotCatchingUp
        expr: neurochain_status{status="syncing"} == 1 and ignoring (status) delta(neurochain_sync_blocks_behind[5m]) >= 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is behind and does not gain on its peers. Check its peers, disk and processor."

      - alert: NeurochainNodeHasNoPeers
        expr: neurochain_peers == 0 and neurochain_validators > 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no peers. Check its peers setting and its UDP port."

      # Traffic that fits one block is gone in the next, so a mempool that never empties is a queue.
      - alert: NeurochainMempoolNotDraining
        expr: min_over_time(neurochain_mempool_transactions[5m]) > 2000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Transactions reach {{ $labels.instance }} faster than shard {{ $labels.shard }} includes them."

  - name: neurochain-hosts
    rules:
      # A validator holds back its vote for a block that is over 0.5 s ahead of its clock.
      - alert: NeurochainClockDrifts
        expr: abs(neurochain_clock_offset_seconds) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the validators'. Check its time service."

      - alert: NeurochainDiskNearlyFull
        expr: min without (folder) (neurochain_disk_free_bytes) < 5 * 2^30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left, and stops when that is gone. Make room."

      # Below half, so that a young node's first blocks, which are pruned later, set nothing off.
      - alert: NeurochainDiskFillsUp
        expr: >-
          min without (folder) (
            predict_linear(neurochain_disk_free_bytes[6h], 7 * 86400) < 0
            and neurochain_disk_free_bytes < neurochain_disk_size_bytes / 2
          )
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "At this pace, the disk of {{ $labels.instance }} is full within a week. Enlarge it."

      - alert: NeurochainFewFilesLeft
        expr: neurochain_open_files / neurochain_open_files_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has nearly all the files open that it may. Raise LimitNOFILE, and see who holds its connections."

      - alert: NeurochainReleasesDiffer
        expr: count by (shard) (count by (shard, version) (neurochain_build_info)) > 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "Your nodes of shard {{ $labels.shard }} have run {{ $value }} different releases for a day. Finish the upgrade."

  - name: neurochain-signers
    rules:
      - alert: NeurochainSignerAway
        expr: neurochain_signer_connected == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not reach its signer, and cannot vote. Start the signer, or mend the path to it."

      # Each block waits for two signatures in a row, and for three of its proposer.
      - alert: NeurochainSignerSlow
        expr: histogram_quantile(0.9, rate(neurochain_signer_request_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The signer of {{ $labels.instance }} takes {{ $value | humanizeDuration }} to answer. Check its disk and the path to it."

  - name: neurochain-validators
    rules:
      - alert: NeurochainValidatorNotSigning
        expr: neurochain_not_signing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is in the set and holds back its votes. Its /health says why."

      - alert: NeurochainValidatorClockIsWrong
        expr: neurochain_status{status="wrong_clock"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} is far from the other validators'. Its /health says how far."

      - alert: NeurochainValidatorMissesVotes
        expr: >-
          min by (shard, validator) (
            increase(neurochain_missed_votes_total[5m]) / ignoring (validator) group_left () (delta(neurochain_height[5m]) > 0)
          ) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.validator }} is missing from most blocks of shard {{ $labels.shard }}. Tell its operator."

      # With no delay: on a busy shard, the default 1,000 blocks pass in a few minutes.
      - alert: NeurochainValidatorLosingSeat
        expr: >-
          max by (shard, validator) (
            neurochain_blocks_missed_in_a_row / ignoring (validator) group_left () neurochain_absence_blocks
          ) > 0.25
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.validator }} has stopped signing, and will lose its seat on shard {{ $labels.shard }}. Start its node."

      - alert: NeurochainValidatorLostSeat
        expr: max by (shard, validator) (neurochain_absent) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.validator }} lost its seat on shard {{ $labels.shard }} for absence. It returns once its node runs."

      - alert: NeurochainValidatorNotReady
        expr: max by (shard, validator) (neurochain_not_ready) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.validator }} is not ready for the newest protocol version of shard {{ $labels.shard }}. Run neurochain status."

      - alert: NeurochainValidatorJailed
        expr: max by (shard, validator) (neurochain_jailed) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.validator }} signed twice and is in jail. Make sure that one process holds its key."

      # The delay lets a rolling restart of a shard of four pass. A smaller shard never has one to spare.
      - alert: NeurochainNoValidatorToSpare
        expr: max by (shard) (neurochain_validators_to_spare and neurochain_validators >= 4) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} cannot lose one more validator. Restart none, and run neurochain status."

      - alert: NeurochainTooFewValidators
        expr: max by (shard) (neurochain_bft_ready) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} has fewer validators than min_validators."

  - name: neurochain-checks
    rules:
      # The count also catches a disagreement that a true header has followed between two scrapes.
      - alert: NeurochainCheckDisagrees
        expr: >-
          sum without (state) (neurochain_check_state{state="disagrees"}) == 1
          or increase(neurochain_check_disagreements_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.peer }} has certified what the checking node of {{ $labels.instance }} did not execute. Pause the channel, and follow docs/captured-shard.md."

      - alert: NeurochainCheckFailing
        expr: sum without (state) (neurochain_check_state{state!~"ok|disagrees"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot check the deliveries of shard {{ $labels.peer }}, and holds back its vote for them. Its /health says why."

  - name: neurochain-channels
    rules:
      - alert: NeurochainTransfersRefunded
        expr: max by (shard, peer, reason) (increase(neurochain_refunds_total[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Transfers from shard {{ $labels.shard }} to {{ $labels.peer }} are refunded ({{ $labels.reason }}). Run neurochain status."

      - alert: NeurochainChannelStopped
        expr: max by (shard, peer, state) (neurochain_channel_state{state!="open"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} has {{ $labels.state }} its channel with shard {{ $labels.peer }}. Run neurochain status, and follow docs/captured-shard.md."

      - alert: NeurochainChannelPauseVoted
        expr: >-
          max by (shard, peer) (neurochain_channel_votes_unro{vote="pause"}) > 0
          and max by (shard, peer) (neurochain_channel_state{state="open"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "A validator of shard {{ $labels.shard }} votes to pause the channel with shard {{ $labels.peer }}. Ask why, and follow docs/captured-shard.md."

      # The receiving shard's own count, which a captured sender cannot hide.
      - alert: NeurochainIncomingLimitNearlyUsed
        expr: >-
          min by (shard, peer) (
            neurochain_channel_incoming_available_unro / neurochain_channel_incoming_limit_unro
          ) < 0.3
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.peer }} has sent shard {{ $labels.shard }} most of what its limit allows. If nobody expects that, follow docs/captured-shard.md."

      # The last 25% costs a higher fee.
      - alert: NeurochainChannelLimitNearlyUsed
        expr: max by (shard, peer) (neurochain_channel_available_unro / neurochain_channel_limit_unro) < 0.3
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} can send little more to shard {{ $labels.peer }}. Run neurochain status."

      # At 64, new transfers are refunded at once.
      - alert: NeurochainChannelBacklog
        expr: min by (shard, peer) (neurochain_channel_outstanding_packets) >= 32
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.peer }} does not acknowledge shard {{ $labels.shard }}'s packets. Run neurochain status."

      - alert: NeurochainTransfersNearDeadline
        expr: >-
          max by (shard) (
            rate(neurochain_delivery_blocks_left_sum[10m]) / rate(neurochain_delivery_blocks_left_count[10m])
          ) < 3
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Transfers from shard {{ $labels.shard }} commit with under 3 blocks to spare. Run a relayer nearer to the nodes."

      - alert: NeurochainRouteStalled
        expr: neurochain_relayer_route_stalled == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The relayer {{ $labels.instance }} moves nothing from shard {{ $labels.source }} to {{ $labels.destination }}. Its /health says why."
