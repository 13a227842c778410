// Sets of running pods, to count and to sum over.
//
//     uint32_t on_spot = ws_count_on(ws_replicas(pod), "example.com/capacity", "spot");
//     int64_t gpus = ws_pods_request(ws_pods_in(ws_pod_namespace(pod)), "nvidia.com/gpu");

#ifndef WASCHED_PODS_H
#define WASCHED_PODS_H

#include "rules.h"

// Some of the pods that have a node and have not finished. A pod counts from the moment at which it is placed.
typedef const struct wasched_pods ws_pods;

// The namespace of the pod being placed.
WS_API const char *ws_pod_namespace(ws_pod pod);
// What it is a replica of, such as `Deployment.apps/web`.
WS_API const char *ws_pod_workload(ws_pod pod);

// Those of every namespace that the policy may see.
WS_API ws_pods *ws_all_pods(void);
// Those of one namespace.
WS_API ws_pods *ws_pods_in(const char *namespace_name);
// Those of the pod's workload: of its controller, or of all of a Deployment's ReplicaSets.
WS_API ws_pods *ws_replicas(ws_pod pod);
// Those of `pods` that have this label.
WS_API ws_pods *ws_with_label(ws_pods *pods, const char *key, const char *value);
// Those of `pods` whose label meets a requirement. `operator_name` is In or NotIn, with `values` that end with NULL, or
// else Exists or DoesNotExist, with NULL for `values`.
WS_API ws_pods *ws_matching(ws_pods *pods, const char *key, const char *operator_name, const char *const *values);

// How many there are in the whole cluster.
WS_API uint32_t ws_count_all(ws_pods *pods);
// How many there are on a node, or on each node of a part.
WS_API uint32_t ws_count(ws_node node, ws_pods *pods);
WS_API uint32_t ws_count(ws_part part, ws_pods *pods);
// How many there are on nodes whose label has this value.
WS_API uint32_t ws_count_on(ws_pods *pods, const char *node_label, const char *value);

// How many pods are on the nodes that have one value of a label.
typedef struct {
  const char *value;
  uint32_t count;
} ws_label_count;

// How many there are for each value of a node label, such as each zone. Nodes that lack the label are left out.
// The list is sorted by value, and ends with a `value` of NULL.
WS_API const ws_label_count *ws_count_by(ws_pods *pods, const char *node_label);
// The sum of their requests for a resource: millicores for "cpu", whole units otherwise.
WS_API int64_t ws_pods_request(ws_pods *pods, const char *resource);
// The same set as a new query of the contract, for reads such as `residents`.
WS_API wasched_policy_cluster_borrow_pod_query_t ws_raw_query(ws_pods *pods);

#endif
