// A pod's group, and the answers of the two hooks for groups.

#include "internal.h"

static contract_string_t required(const char *text, const char *message) {
  ws_require(text, message);
  return ws_string(text);
}

// The bindings only read such a list, though its type does not say so.
static contract_list_u32_t list_of(const uint32_t *rows, size_t len) {
  return (contract_list_u32_t){(uint32_t *)rows, len};
}

WS_API const ws_group *ws_pod_group(ws_pod pod) {
  wasched_policy_cluster_group_t raw;
  if (!wasched_policy_cluster_method_pod_group(pod, &raw)) {
    return NULL;
  }
  const char *kind = raw.kind.is_some ? ws_text(raw.kind.val) : NULL;
  ws_group *group = ws_allocate(1, sizeof *group);
  *group = (ws_group){ws_text(raw.name), kind, raw.minimum, ws_text(raw.mark), ws_text(raw.value)};
  return group;
}

WS_API void ws_join_group(ws_membership membership, const char *mark, const char *name, const char *kind,
                          uint32_t minimum) {
  contract_string_t raw_mark = required(mark, "ws_join_group needs a mark");
  contract_string_t raw_name = required(name, "ws_join_group needs a name");
  contract_string_t raw_kind = ws_string(kind ? kind : "");
  wasched_policy_grouper_types_method_membership_join(membership, &raw_mark, &raw_name, kind ? &raw_kind : NULL,
                                                      minimum);
}

WS_API void ws_evict_together(ws_membership membership) {
  wasched_policy_grouper_types_method_membership_evict_together(membership);
}

WS_API void ws_hold(ws_membership membership, const char *reason) {
  contract_string_t raw_reason = required(reason, "ws_hold needs a reason");
  wasched_policy_grouper_types_method_membership_hold(membership, &raw_reason);
}

WS_API void ws_refuse(ws_membership membership, const char *reason) {
  contract_string_t raw_reason = required(reason, "ws_refuse needs a reason");
  wasched_policy_grouper_types_method_membership_refuse(membership, &raw_reason);
}

WS_API wasched_policy_cluster_borrow_objects_t ws_pending(ws_proposals proposals) {
  return wasched_policy_cluster_borrow_objects(wasched_policy_proposer_types_method_proposals_pending(proposals));
}

WS_API uint32_t ws_needed(ws_proposals proposals) {
  return wasched_policy_proposer_types_method_proposals_needed(proposals);
}

WS_API void ws_domain(ws_proposals proposals, const char *name, const uint32_t *rows, size_t len, uint32_t at_most) {
  contract_string_t raw_name = required(name, "ws_domain needs a name, which may be empty");
  contract_list_u32_t list = list_of(rows, len);
  wasched_policy_proposer_types_method_proposals_domain(proposals, &raw_name, &list, at_most);
}

WS_API void ws_require_members(ws_proposals proposals, const uint32_t *rows, size_t len) {
  contract_list_u32_t list = list_of(rows, len);
  wasched_policy_proposer_types_method_proposals_require_members(proposals, &list);
}

WS_API void ws_reject_group(ws_proposals proposals, const char *reason) {
  contract_string_t raw_reason = required(reason, "ws_reject_group needs a reason");
  wasched_policy_proposer_types_method_proposals_reject_group(proposals, &raw_reason);
}
