# A Prometheus rule file. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
#
# kube-scheduler has series of the same names, so the rules take only jobs that have "wasched" in their name. Scrape each
# replica, and list the scraper in the chart's `scheduler.allowFrom`.
#
# Tenants' policies, which have a slash in their names, raise no alert: their owners find the problem in their status.
groups:
  - name: wasched-scheduling
    rules:
      - alert: WaschedDown
        expr: max by (job) (up{job=~".*wasched.*"}) == 0 or absent(up{job=~".*wasched.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of wasched can be scraped.
          description: >-
            Check that its pods run, and read the log of one that has ended. If they are ready, list Prometheus in the
            chart's allowFrom, and give the job a name with "wasched" in it.

      - alert: WaschedNoLeader
        expr: max by (job, name) (leader_election_master_status{job=~".*wasched.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so no pod is placed.
          description: >-
            Read a replica's /readyz and its log. Check that it can reach the API server and may update the Lease, and
            that no other installation holds a Lease of that name.

      - alert: WaschedQueueStalled
        expr: |
          sum by (job, instance) (scheduler_pending_pods{job=~".*wasched.*", queue="active"}) > 0
          unless on (job, instance) rate(scheduler_schedule_attempts_total{job=~".*wasched.*"}[5m]) > 0
          unless on (job, instance) leader_election_master_status{job=~".*wasched.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods are due, and the leader {{ $labels.instance }} attempts none.
          description: >-
            It stops while a watch is broken or policy objects cannot be read. Its /readyz and its log name the kind.
            Restore its right to that kind, or its connection to the API server.

      - alert: WaschedAttemptsFailing
        expr: |
          sum by (job) (rate(scheduler_schedule_attempts_total{job=~".*wasched.*", result="error"}[10m]))
          / sum by (job) (rate(scheduler_schedule_attempts_total{job=~".*wasched.*"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts end in an error."
          description: >-
            Run `kubectl get events -A --field-selector reason=FailedScheduling`. The messages name the policy that
            fails, or the admission webhook that refuses bindings. Correct that one.

      - alert: WaschedCyclesSlow
        expr: |
          histogram_quantile(0.9,
            sum by (job, le) (rate(scheduler_scheduling_algorithm_duration_seconds_bucket{job=~".*wasched.*"}[10m]))
          ) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One cycle in ten takes over {{ $value | humanizeDuration }}.
          description: >-
            Find the costliest policy in the dashboard's "Time in policies", and measure it with `wasched plugin bench`.
            If none stands out, check whether the container's CPU is throttled.

      - alert: WaschedDeviceAllocatedTwice
        expr: increase(wasched_double_allocations_total{job=~".*wasched.*"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Two ResourceClaims hold the same device.
          description: >-
            Run `kubectl get events -A --field-selector reason=DeviceAllocatedTwice`, and delete one of the two pods.
            To prevent it, let only one scheduler allocate from each pool.

      - alert: WaschedRecordingHasGaps
        expr: increase(wasched_recording_missed_decisions_total{job=~".*wasched.*"}[15m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves decisions out of its recording."
          description: >-
            Scheduling goes on. Read the cause in its log, and give the recording a larger or faster volume.

  - name: wasched-policies
    rules:
      - alert: WaschedPolicyHoldsPods
        expr: max by (job, policy) (wasched_policy_held_pods{job=~".*wasched.*", policy!~".+/.+"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} pods wait because the policy {{ $labels.policy }} is not loaded."
          description: >-
            Run `kubectl describe clusterschedulingpolicy {{ $labels.policy }}`, and correct what its Ready condition
            names. Deleting the policy lets the pods go without its rule.

      - alert: WaschedPolicyNotReady
        expr: min by (job, policy) (wasched_policy_ready{job=~".*wasched.*", policy!~".+/.+"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The declared version of the policy {{ $labels.policy }} is not in force.
          description: >-
            An earlier version may be deciding. Run `kubectl describe clusterschedulingpolicy {{ $labels.policy }}`, and
            correct what its Ready condition names, or go back to a spec in its status.history.

      - alert: WaschedPolicyFailing
        expr: |
          sum by (job, policy, hook) (rate(wasched_policy_failures_total{job=~".*wasched.*", policy!~".+/.+"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.policy }} keep failing in {{ $labels.hook }}.
          description: >-
            Its pods wait, or go on without it. Read the error in its status.failures or in the scheduler's log. Raise
            its budget if it overruns that, and otherwise roll it back or remove its candidate.

      - alert: WaschedPolicySettingsUnusable
        expr: max by (job) (wasched_policy_settings_problem{job=~".*wasched.*"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The policy settings cannot be used, and no replica can start with them.
          description: >-
            Earlier settings are in force. Do not restart wasched. Correct the field that its log names, in the chart's
            policies.settings or the file of --policy-settings.

      - alert: WaschedPolicyFilesUnusable
        expr: max by (job) (wasched_policy_file_problems{job=~".*wasched.*"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files in --policy-dir cannot be read, or repeat a policy."
          description: Correct or delete the files that the log names. They can hold pods, and keep a replica from starting.
