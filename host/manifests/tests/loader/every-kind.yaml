# An object of each kind that the loader defaults or expands, using the fields that it touches.
apiVersion: v1
kind: Node
metadata: {name: a, labels: {zone: east}}
spec: {taints: [{key: spot, effect: NoSchedule}]}
status: {capacity: {cpu: 4, pods: 110}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: a}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, globalDefault: true}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: vm}
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {zone: east}, tolerations: [{operator: Exists}]}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disk
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk}, spec: {attachRequired: false}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {capacity: {storage: 1Gi}}, status: {}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: c, annotations: {a: b}}
spec: {volumeName: v, resources: {requests: {storage: 1Gi}}}
status: {}
---
apiVersion: v1
kind: Pod
metadata: {generateName: p-, labels: {app: p}}
spec:
  hostNetwork: true
  runtimeClassName: vm
  priorityClassName: high
  nodeSelector: {zone: east}
  resources: {limits: {cpu: 2}}
  containers: [{name: a, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}
  volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {metadata: {}, spec: {resources: {requests: {storage: 1Gi}}}}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: d}
spec: {replicas: 2, selector: {matchLabels: {app: d}}, template: {metadata: {labels: {app: d}}, spec: {containers: [{name: a}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: s}
spec:
  ordinals: {start: 1}
  selector: {matchLabels: {app: s}}
  template: {metadata: {labels: {app: s}}, spec: {containers: [{name: a}], volumes: [{name: data}]}}
  volumeClaimTemplates: [{metadata: {name: data, labels: {}}, spec: {resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ds}
spec:
  selector: {matchExpressions: [{key: app, operator: Exists}]}
  template: {metadata: {labels: {app: ds}}, spec: {containers: [{name: a}], affinity: {}, tolerations: [{key: spot}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: j}
spec: {parallelism: 2, completions: 4, completionMode: Indexed, template: {metadata: {}, spec: {containers: [{name: a}]}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: rc}
spec: {template: {metadata: {labels: {app: rc}}, spec: {containers: [{name: a}]}}}
