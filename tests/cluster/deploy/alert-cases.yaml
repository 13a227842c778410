# Cases for `promtool test rules`. Each lists all alerts that fire, so it also shows that the others do not.
rule_files: [../../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy pair is quiet, whatever its standby, its tenants and kube-scheduler report
    interval: 1m
    input_series:
      - {series: 'up{job="wasched", instance="a"}', values: 1x40}
      - {series: 'up{job="wasched", instance="gone"}', values: 0x40}
      - {series: 'leader_election_master_status{job="wasched", instance="a", name="lease"}', values: 1x40}
      - {series: 'leader_election_master_status{job="wasched", instance="b", name="lease"}', values: 0x40}
      - {series: 'scheduler_pending_pods{job="wasched", instance="a", queue="active"}', values: 9x40}
      - {series: 'scheduler_pending_pods{job="wasched", instance="b", queue="active"}', values: 9x40}
      - {series: 'scheduler_schedule_attempts_total{job="wasched", instance="a", result="scheduled"}', values: 0+90x40}
      - {series: 'scheduler_schedule_attempts_total{job="wasched", instance="a", result="error"}', values: 0+10x40}
      - {series: 'wasched_policy_held_pods{job="wasched", instance="a", policy="shop/own"}', values: 3x40}
      - {series: 'wasched_policy_ready{job="wasched", instance="a", policy="shop/own"}', values: 0x40}
      - {series: 'wasched_policy_failures_total{job="wasched", policy="shop/own", hook="filter"}', values: 0+5x40}
      - {series: 'wasched_policy_failures_total{job="wasched", policy="disks", hook="filter"}', values: 7x40}
      - {series: 'leader_election_master_status{job="kube-scheduler", instance="k", name="other"}', values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: a job that is never scraped is noticed
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname, policy) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="WaschedDown"}', value: 1}]

  - name: a scheduler that is down is noticed beside an extender that is up
    interval: 1m
    input_series:
      - {series: 'up{job="wasched-scheduler", instance="a"}', values: 0x10}
      - {series: 'up{job="wasched-extender", instance="b"}', values: 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="WaschedDown"}', value: 1}]}

  - name: a hand-over is quiet, and a Lease that stays free is not
    interval: 1m
    input_series:
      - {series: 'up{job="wasched", instance="a"}', values: 1x10}
      - {series: 'leader_election_master_status{job="wasched", instance="a", name="lease"}', values: 1 0 0 0 0 0 0 0}
      - {series: 'leader_election_master_status{job="wasched", instance="b", name="lease"}', values: 0 0 1 1 0 0 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="WaschedNoLeader"}', value: 1}]}

  - name: a stalled queue is noticed without leader election, and before any first attempt
    interval: 1m
    input_series:
      - {series: 'up{job="wasched", instance="a"}', values: 1x10}
      - {series: 'scheduler_pending_pods{job="wasched", instance="a", queue="active"}', values: 4x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="WaschedQueueStalled"}', value: 1}]}

  - name: cluster policies that hold pods or fail are named
    interval: 1m
    input_series:
      - {series: 'up{job="wasched", instance="a"}', values: 1x20}
      - {series: 'wasched_policy_held_pods{job="wasched", instance="a", policy="new"}', values: 3x20}
      - {series: 'wasched_policy_ready{job="wasched", instance="a", policy="new"}', values: 0x20}
      - {series: 'wasched_policy_failures_total{job="wasched", policy="disks", hook="filter"}', values: 0+5x20}
      - {series: 'scheduler_schedule_attempts_total{job="wasched", instance="a", result="error"}', values: 0+5x20}
      - {series: 'wasched_policy_settings_problem{job="wasched", instance="a"}', values: 0x10 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="WaschedPolicyHoldsPods", policy="new"}', value: 1}]
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WaschedAttemptsFailing"}', value: 1}
          - {labels: '{alertname="WaschedPolicyFailing", policy="disks"}', value: 1}
          - {labels: '{alertname="WaschedPolicyHoldsPods", policy="new"}', value: 1}
          - {labels: '{alertname="WaschedPolicyNotReady", policy="new"}', value: 1}
          - {labels: '{alertname="WaschedPolicySettingsUnusable"}', value: 1}
