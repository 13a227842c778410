// Joins the policy's hooks to the generated exports. The component keeps those whose hook is defined.

#include "internal.h"

#include <stdio.h>
#include <string.h>

// For a policy that takes none.
__attribute__((weak)) const ws_argument policy_arguments[] = {{0}};

const char WS_SKIP[] = "only policy_score may return WS_SKIP";

static bool finish(ws_error error, contract_string_t *message) {
  (void)fflush(NULL);
  if (error) {
    // The bindings free the message.
    contract_string_dup(message, error);
  }
  return !error;
}

bool exports_wasched_policy_predicate_filter(ws_pod pod, wasched_policy_cluster_borrow_nodes_t batch,
                                             wasched_policy_predicate_types_borrow_verdicts_t out,
                                             contract_string_t *err) {
  ws_nodes *nodes = ws_wrap_nodes(batch);
  ws_verdicts *verdicts = ws_wrap_verdicts(out, nodes);
  ws_error error = ws_read_arguments();
  error = error ? error : policy_filter(pod, nodes, verdicts);
  ws_send_verdicts(verdicts);
  return finish(error, err);
}

static ws_error narrow(const int *scores, uint8_t *bytes, uint32_t len) {
#pragma clang loop unroll_count(8)
  for (uint32_t row = 0; row < len; row++) {
    if (scores[row] < 0 || scores[row] > 100) {
      return ws_format("score %d for row %u is not from 0 to 100", scores[row], row);
    }
    bytes[row] = (uint8_t)scores[row];
  }
  return NULL;
}

bool exports_wasched_policy_scorer_score(ws_pod pod, wasched_policy_cluster_borrow_nodes_t feasible,
                                         contract_option_list_u8_t *ret, contract_string_t *err) {
  ws_nodes *nodes = ws_wrap_nodes(feasible);
  uint32_t len = ws_len(nodes);
  int *scores = ws_allocate(len, sizeof *scores);
  ws_error error = ws_read_arguments();
  error = error ? error : policy_score(pod, nodes, scores);
  *ret = (contract_option_list_u8_t){.is_some = !error, .val = {ws_allocate(len, 1), len}};
  error = error ? error : narrow(scores, ret->val.ptr, len);
  return finish(error == WS_SKIP ? NULL : error, err);
}

bool exports_wasched_policy_reserver_reserve(ws_pod pod, wasched_policy_cluster_borrow_nodes_t chosen, ws_effects out,
                                             contract_string_t *err) {
  ws_error error = ws_read_arguments();
  return finish(error ? error : policy_reserve(pod, (ws_node){ws_wrap_nodes(chosen), 0}, out), err);
}

bool exports_wasched_policy_grouper_assign(ws_pod pod, ws_membership out, contract_string_t *err) {
  ws_error error = ws_read_arguments();
  return finish(error ? error : policy_assign_group(pod, out), err);
}

bool exports_wasched_policy_proposer_propose(ws_pod pod, wasched_policy_cluster_borrow_nodes_t batch, ws_proposals out,
                                             contract_string_t *err) {
  ws_error error = ws_read_arguments();
  return finish(error ? error : policy_propose_domains(pod, ws_wrap_nodes(batch), out), err);
}

bool exports_wasched_policy_validator_validate(contract_string_t *err) {
  ws_error error = ws_read_arguments();
  return finish(error || !policy_validate ? error : policy_validate(), err);
}

bool exports_wasched_policy_describer_describe(ws_description out, contract_string_t *err) {
  ws_describe_policy(out);
  return finish(NULL, err);
}

bool exports_wasched_policy_deriver_derive(contract_string_t *key, contract_list_u8_t *ret, contract_string_t *err) {
  ws_bytes value = {"", 0};
  ws_error error = ws_read_arguments();
  error = error ? error : policy_derive(ws_text(*key), &value);
  if (!error) {
    // The bindings free the value.
    *ret = (contract_list_u8_t){ws_allocate(value.len, 1), value.len};
    memcpy(ret->ptr, value.ptr, value.len);
  }
  return finish(error, err);
}

// The bindings refer to this, to pull in an object file that describes the world. The build adds that by other means.
void __component_type_object_force_link_contract(void);   // NOLINT
void __component_type_object_force_link_contract(void) {} // NOLINT
