// Verdicts, which are gathered so that each reason crosses to the host once, and effects.

#include "internal.h"

#include <stdlib.h>

typedef wasched_policy_predicate_types_borrow_verdicts_t raw_verdicts;

typedef struct group {
  struct group *next;
  // How many rejections these rows had before. Groups are sorted by it, so each row's reasons keep the order given.
  uint32_t earlier;
  contract_string_t reason;
  bool preemption_may_help;
  contract_list_u32_t rows;
  size_t room;
} group;

struct ws_verdicts {
  raw_verdicts raw;
  ws_nodes *batch;
  bool wants_detail;
  // How often each row has been rejected.
  uint32_t *rejections;
  group *groups;
};

ws_verdicts *ws_wrap_verdicts(raw_verdicts raw, ws_nodes *batch) {
  ws_verdicts *verdicts = ws_allocate(1, sizeof *verdicts);
  *verdicts = (ws_verdicts){.raw = raw, .batch = batch, .wants_detail = wasched_policy_context_wants_detail()};
  return verdicts;
}

raw_verdicts ws_raw_verdicts(const ws_verdicts *verdicts) { return verdicts->raw; }

static group *group_for(group **link, uint32_t earlier, ws_rejection why) {
  contract_string_t reason = ws_string(why.reason);
  for (; *link && (*link)->earlier <= earlier; link = &(*link)->next) {
    group *known = *link;
    if (known->earlier == earlier && known->preemption_may_help == why.preemption_may_help &&
        ws_same(known->reason, reason)) {
      return known;
    }
  }
  group *added = ws_allocate(1, sizeof *added);
  added->next = *link;
  added->earlier = earlier;
  added->reason = ws_string(ws_text(reason));
  added->preemption_may_help = why.preemption_may_help;
  *link = added;
  return added;
}

static void require(bool condition, const char *message) {
  if (!condition) {
    ws_log(message);
    abort();
  }
}

void ws_reject(ws_verdicts *verdicts, ws_node node, ws_rejection why) {
  require(node.nodes == verdicts->batch && node.row < ws_len(node.nodes),
          "only nodes of the batch that policy_filter was given can be rejected");
  require(why.reason, "a rejection needs a reason");
  if (!verdicts->rejections) {
    verdicts->rejections = ws_allocate(ws_len(node.nodes), sizeof *verdicts->rejections);
  }
  group *found = group_for(&verdicts->groups, verdicts->rejections[node.row]++, why);
  if (found->rows.len == found->room) {
    found->room = found->room ? 4 * found->room : 64;
    uint32_t *larger = realloc(found->rows.ptr, found->room * sizeof *larger);
    require(larger, "out of memory");
    found->rows.ptr = larger;
  }
  found->rows.ptr[found->rows.len++] = node.row;
  if (verdicts->wants_detail && why.detail) {
    contract_string_t detail = ws_string(why.detail);
    wasched_policy_predicate_types_method_verdicts_detail(verdicts->raw, node.row, &detail);
  }
}

void ws_reject_pod(ws_verdicts *verdicts, ws_rejection why) {
  require(why.reason, "a rejection needs a reason");
  contract_string_t reason = ws_string(why.reason);
  contract_list_string_t reasons = {&reason, 1};
  wasched_policy_predicate_types_method_verdicts_reject_pod(verdicts->raw, &reasons, why.preemption_may_help);
}

void ws_send_verdicts(const ws_verdicts *verdicts) {
  for (group *each = verdicts->groups; each; each = each->next) {
    contract_list_string_t reasons = {&each->reason, 1};
    wasched_policy_predicate_types_method_verdicts_reject(verdicts->raw, &each->rows, &reasons,
                                                          each->preemption_may_help);
  }
}

void ws_annotate_pod(ws_effects effects, const char *key, const char *value) {
  contract_string_t raw_key = ws_string(key);
  contract_string_t raw_value = ws_string(value);
  wasched_policy_reserver_types_method_effects_annotate_pod(effects, &raw_key, &raw_value);
}
