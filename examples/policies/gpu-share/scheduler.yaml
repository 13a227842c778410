# Leaves the ranking to gpu-share. The built-in scorers spread pods, which works against packing GPUs.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      score:
        disabled:
          - name: "*"
