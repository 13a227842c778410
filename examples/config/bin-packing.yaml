# Fills nodes one by one instead of spreading pods, so that empty nodes can be given back.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      score:
        enabled:
          - {name: NodeResourcesFit, weight: 5}
        disabled:
          - {name: NodeResourcesBalancedAllocation}
          - {name: PodTopologySpread}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy: {type: MostAllocated}
