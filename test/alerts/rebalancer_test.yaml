rule_files: [../../manifests/charts/spreadpack/files/rebalancer-alerts.yaml]
tests:
  - name: a healthy cluster is quiet, whatever other schedulers' workloads do, and so is a shortfall that is repaired
    interval: 1m
    input_series:
      - {series: 'spreadpack_last_reading_timestamp_seconds{job="spreadpack-rebalancer"}', values: 0+60x90}
      - {series: 'spreadpack_workloads_short_of_zones{job="spreadpack-rebalancer",opted_in="false"}', values: 5x90}
      - {series: 'spreadpack_workloads_short_of_zones{job="spreadpack-rebalancer",opted_in="true"}', values: 0x50 9x40}
      - {series: 'spreadpack_workloads_on_one_node{job="spreadpack-rebalancer",opted_in="false"}', values: 5x90}
      - {series: 'spreadpack_pods_stranded_by_zone_loss{job="spreadpack-rebalancer",zone="a"}', values: 0x90}
      - {series: 'spreadpack_moves_total{job="spreadpack-rebalancer",result="finished"}', values: 0+1x90}
      - {series: 'spreadpack_moves_total{job="spreadpack-rebalancer",result="undone"}', values: 0x60 1x30}
      - {series: 'spreadpack_overdue_moves{job="spreadpack-rebalancer"}', values: 0x75 1x15}
    alert_rule_test:
      - {eval_time: 80m, alertname: SpreadPackNoReading}
      - {eval_time: 80m, alertname: SpreadPackWorkloadsShortOfZones}
      - {eval_time: 80m, alertname: SpreadPackWorkloadsOnOneNode}
      - {eval_time: 80m, alertname: SpreadPackNoRoomAfterZoneLoss}
      - {eval_time: 80m, alertname: SpreadPackMovesFailing}
      - {eval_time: 80m, alertname: SpreadPackMoveOverdue}

  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'spreadpack_last_reading_timestamp_seconds{job="spreadpack-rebalancer"}', values: 0x90}
      - {series: 'spreadpack_workloads_short_of_zones{job="spreadpack-rebalancer",opted_in="true"}', values: 1x90}
      - {series: 'spreadpack_workloads_on_one_node{job="spreadpack-rebalancer",opted_in="true"}', values: 1x90}
      - {series: 'spreadpack_pods_stranded_by_zone_loss{job="spreadpack-rebalancer",zone="a"}', values: 4x90}
      - {series: 'spreadpack_moves_total{job="spreadpack-rebalancer",result="undone"}', values: 0+1x90}
      - {series: 'spreadpack_overdue_moves{job="spreadpack-rebalancer"}', values: 1x90}
    alert_rule_test:
      - eval_time: 80m
        alertname: SpreadPackNoReading
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The rebalancer is not reading the cluster; its log says why.}
      - eval_time: 80m
        alertname: SpreadPackWorkloadsShortOfZones
        exp_alerts:
          - exp_labels: {severity: warning, job: spreadpack-rebalancer}
            exp_annotations: {summary: Workloads are in fewer zones than they could be; kubectl spreadpack rebalance -A says why.}
      - eval_time: 80m
        alertname: SpreadPackWorkloadsOnOneNode
        exp_alerts:
          - exp_labels: {severity: warning, job: spreadpack-rebalancer}
            exp_annotations: {summary: Workloads have all their replicas on one node; kubectl spreadpack audit -A names them.}
      - eval_time: 80m
        alertname: SpreadPackNoRoomAfterZoneLoss
        exp_alerts:
          - exp_labels: {severity: info, job: spreadpack-rebalancer, zone: a}
            exp_annotations: {summary: "The loss of this zone would leave pods with no node, until nodes are added."}
      - eval_time: 80m
        alertname: SpreadPackMovesFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: spreadpack-rebalancer}
            exp_annotations: {summary: Moves are being undone or cannot begin; the MoveUndone events and the rebalancer's log say why.}
      - eval_time: 80m
        alertname: SpreadPackMoveOverdue
        exp_alerts:
          - exp_labels: {severity: warning, job: spreadpack-rebalancer}
            exp_annotations: {summary: A move's spare pod is still serving; kubectl spreadpack audit -A says what to do.}
