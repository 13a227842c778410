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

static void add_row(group *to, uint32_t row) {
  if (to->rows.len == to->room) {
    to->room = to->room ? 4 * to->room : 64;
    uint32_t *larger = realloc(to->rows.ptr, to->room * sizeof *larger);
    ws_require(larger, "out of memory");
    to->rows.ptr = larger;
  }
  to->rows.ptr[to->rows.len++] = row;
}

void ws_reject(ws_verdicts *verdicts, ws_node node, ws_rejection why) {
  ws_require(node.nodes == verdicts->batch && node.row < ws_len(node.nodes),
             "only nodes of the batch that policy_filter was given can be rejected");
  ws_require(why.reason, "a rejection needs a reason");
  if (!verdicts->rejections) {
    verdicts->rejections = ws_allocate(ws_len(node.nodes), sizeof *verdicts->rejections);
  }
  add_row(group_for(&verdicts->groups, verdicts->rejections[node.row]++, why), node.row);
  if (verdicts->wants_detail && why.detail) {
    contract_string_t detail = ws_string(why.detail);
    wasched_policy_predicate_types_method_verdicts_detail(verdicts->raw, node.row, &detail);
  }
}

static void reject_parts(ws_verdicts *verdicts, ws_partition partition, group *groups) {
  // Each row's reasons keep the order given.
  ws_send_verdicts(verdicts);
  for (group *each = groups; each; each = each->next) {
    contract_list_string_t reasons = {&each->reason, 1};
    wasched_policy_predicate_types_method_verdicts_reject_parts(verdicts->raw, partition, &each->rows, &reasons,
                                                                each->preemption_may_help);
  }
}

WS_API void ws_check(ws_verdicts *verdicts, ws_filter_rule *rule, void *context) {
  ws_part part = ws_first_part(verdicts->batch);
  const ws_partition *partition = ws_partition_of(part);
  // Their rows are the numbers of parts.
  group *groups = NULL;
  size_t most_details = verdicts->wants_detail ? ws_len(verdicts->batch) : 0;
  contract_list_tuple2_u32_string_t details = {ws_allocate(most_details, sizeof *details.ptr), 0};
  for (; ws_begin_part(part); part.number++) {
    ws_rejection why = rule(part, context);
    if (!why.reason) {
      ws_require(!why.detail && !why.preemption_may_help, "a rejection needs a reason");
    } else if (!partition) {
      ws_reject(verdicts, ws_node_of(part), why);
    } else {
      add_row(group_for(&groups, 0, why), part.number);
      if (verdicts->wants_detail && why.detail) {
        contract_string_t detail = ws_string(ws_text(ws_string(why.detail)));
        details.ptr[details.len++] = (contract_tuple2_u32_string_t){part.number, detail};
      }
    }
  }
  if (partition) {
    reject_parts(verdicts, *partition, groups);
    if (details.len) {
      wasched_policy_predicate_types_method_verdicts_detail_parts(verdicts->raw, *partition, &details);
    }
  }
}

void ws_reject_pod(ws_verdicts *verdicts, ws_rejection why) {
  ws_require(why.reason, "a rejection needs a reason");
  contract_string_t reason = ws_string(why.reason);
  contract_list_string_t reasons = {&reason, 1};
  wasched_policy_predicate_types_method_verdicts_reject_pod(verdicts->raw, &reasons, why.preemption_may_help);
}

void ws_send_verdicts(ws_verdicts *verdicts) {
  for (group *each = verdicts->groups; each; each = each->next) {
    contract_list_string_t reasons = {&each->reason, 1};
    wasched_policy_predicate_types_method_verdicts_reject(verdicts->raw, &each->rows, &reasons,
                                                          each->preemption_may_help);
  }
  verdicts->groups = NULL;
}

void ws_annotate_pod(ws_effects effects, const char *key, const char *value) {
  contract_string_t raw_key = ws_string(key);
  contract_string_t raw_value = ws_string(value);
  wasched_policy_reserver_types_method_effects_annotate_pod(effects, &raw_key, &raw_value);
}
