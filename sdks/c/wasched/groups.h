// Pods that are placed together or not at all. A tenant's policy may read a pod's group, and define neither hook.

#ifndef WASCHED_GROUPS_H
#define WASCHED_GROUPS_H

#include "pods.h"

// Its members are the pods of one namespace in which the field `mark`, a JSON Pointer, reads as `value`.
typedef struct {
  const char *name;
  // The kind of the object of that name that describes the group, or NULL if none does.
  const char *kind;
  // How many members must run.
  uint32_t minimum;
  const char *mark;
  const char *value;
} ws_group;

// The pod's group, or NULL.
WS_API const ws_group *ws_pod_group(ws_pod pod);
// The members of that group that have a node and are not being deleted, or NULL.
WS_API ws_pods *ws_placed_members(ws_pod pod);

// ---- Grouping

// Collects what `policy_assign_group` says. Of each function, the first call counts.
typedef wasched_policy_grouper_types_borrow_membership_t ws_membership;

// Reads the pod's marks. A pod of which no policy says anything is in no group.
WS_HOOK("policy_assign") ws_error policy_assign_group(ws_pod pod, ws_membership membership) WS_SYMBOL(policy_assign);

// Puts the pod in a group with the pods of its namespace in which the field `mark` reads as it does in this one. `kind`
// may be NULL. The call fails if the pod lacks the field, or if `minimum` is 0.
WS_API void ws_join_group(ws_membership membership, const char *mark, const char *name, const char *kind,
                          uint32_t minimum);
// Preemption takes all of the group's members or none, even above its minimum.
WS_API void ws_evict_together(ws_membership membership);
// The pod waits for something that is expected to come, such as its group's object.
WS_API void ws_hold(ws_membership membership, const char *reason);
// The pod waits, and that is reported as an error.
WS_API void ws_refuse(ws_membership membership, const char *reason);

// ---- Proposing

// What `policy_propose_domains` is asked about, and its answer.
typedef wasched_policy_proposer_types_borrow_proposals_t ws_proposals;

// Called with a pending member and every node. If it proposes nothing, any nodes will do.
WS_HOOK("policy_propose")
ws_error policy_propose_domains(ws_pod pod, ws_nodes *nodes, ws_proposals proposals) WS_SYMBOL(policy_propose);

// The members that are to be placed, as the contract's `objects`.
WS_API wasched_policy_cluster_borrow_objects_t ws_pending(ws_proposals proposals);
// How many of those must be placed for any to be.
WS_API uint32_t ws_needed(ws_proposals proposals);
// Proposes `len` rows of the hook's nodes, within which all pending members go. Domains are tried in the order given.
// `name` is for messages, as in "rack r3". No more than `at_most` members fit there unless pods leave; UINT32_MAX says
// nothing.
WS_API void ws_domain(ws_proposals proposals, const char *name, const uint32_t *rows, size_t len, uint32_t at_most);
// These rows of `ws_pending` must be among the members that are placed.
WS_API void ws_require_members(ws_proposals proposals, const uint32_t *rows, size_t len);
// No member is placed, and nobody is evicted.
WS_API void ws_reject_group(ws_proposals proposals, const char *reason);

#endif
