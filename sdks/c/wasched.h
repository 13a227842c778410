// Write a placement policy for the wasched Kubernetes scheduler.
//
// A policy defines one or more of the hooks below, and `policy_arguments` if it takes any. Each call runs in a fresh
// instance, so nothing needs freeing. What a policy prints, a failed `assert` included, reaches the operator.
//
// Further headers declare their names only for a policy that includes them:
//
//     wasched/rules.h     Rules that run once for all the nodes that they cannot tell apart
//     wasched/pods.h      Counts and sums over running pods
//     wasched/objects.h   The fields of a ConfigMap or any other object
//     wasched/describe.h  The policy's name, and what it needs
//     wasched/derive.h    Doing once what is the same for every pod
//     wasched/groups.h    Pods that are placed together, and the hooks that group them and propose their nodes
//     contract.h          The whole contract

#ifndef WASCHED_H
#define WASCHED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "contract.h"

// The further headers mark their names with these. Both change the name that the linker sees, so a policy that does not
// include a header may use its names for its own ends. The first also lets one name serve for a node and for a part.
#define WS_API __attribute__((overloadable))
#define WS_SYMBOL(name) __asm__("wasched." #name)

// NULL for success, or the message with which the call fails.
typedef const char *ws_error;

typedef wasched_policy_cluster_borrow_pod_t ws_pod;
typedef wasched_policy_reserver_types_borrow_effects_t ws_effects;
typedef struct ws_nodes ws_nodes;
typedef struct ws_verdicts ws_verdicts;

// One row of some nodes.
typedef struct {
  ws_nodes *nodes;
  uint32_t row;
} ws_node;

// ---- Hooks. The build looks for these export names, to learn which ones the policy defines.

#ifndef WS_HOOK
#define WS_HOOK(name) __attribute__((export_name(name)))
#endif

// Decides where the pod may run. Nodes that nothing rejects pass.
WS_HOOK("policy_filter") ws_error policy_filter(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts);
// Sets `scores[row]`, which starts as 0, to at most 100, or returns WS_SKIP to stay out of this pod's ranking.
WS_HOOK("policy_score") ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores);
// Records what the placement on the chosen node takes.
WS_HOOK("policy_reserve") ws_error policy_reserve(ws_pod pod, ws_node node, ws_effects effects);
// Called once, when the policy is loaded, to check its arguments further.
WS_HOOK("policy_validate") ws_error policy_validate(void);

extern const char WS_SKIP[];

// ---- Arguments

// One argument, and the variable that it is stored in before each hook. Set exactly one of the pointers.
typedef struct {
  const char *name;
  const char **text;
  bool *flag;
  int64_t *number;
  // Any value, as JSON text.
  const char **json;
  // If the argument is optional and not given, the variable keeps its initial value.
  bool optional;
  // What `wasched plugin inspect` says of it. It may be NULL.
  const char *description;
} ws_argument;

// Ends with `{0}`. Arguments that it does not list are refused. It is also the schema that loading checks.
extern const ws_argument policy_arguments[];

// ---- Reading. Texts are NULL where absent. Amounts are in millicores for "cpu", and in whole units otherwise.

// The whole cluster, sorted by name, for rules that span nodes.
ws_nodes *ws_all_nodes(void);
uint32_t ws_len(ws_nodes *nodes);
// The contract's `nodes`, for whole columns and for every read that this header lacks.
wasched_policy_cluster_borrow_nodes_t ws_raw_nodes(const ws_nodes *nodes);

// Runs the statement that follows with `node` as each row of `all` in turn.
#define WS_FOR_EACH(node, all) for (ws_node node = {(all), 0}; (node).row < ws_len((node).nodes); (node).row++)

// Each of these fetches its whole column the first time that any row asks.
const char *ws_name(ws_node node);
const char *ws_label(ws_node node, const char *key);
const char *ws_annotation(ws_node node, const char *key);
// Any field, by JSON Pointer: a string as itself, other values as JSON.
const char *ws_field(ws_node node, const char *pointer);
wasched_policy_types_list_taint_t ws_taints(ws_node node);
int64_t ws_allocatable(ws_node node, const char *resource);
int64_t ws_requested(ws_node node, const char *resource);

const char *ws_pod_label(ws_pod pod, const char *key);
const char *ws_pod_annotation(ws_pod pod, const char *key);
const char *ws_pod_field(ws_pod pod, const char *pointer);
int64_t ws_pod_request(ws_pod pod, const char *resource);

// ---- Answering

// Why a node, or the whole pod, is rejected. The texts are copied.
typedef struct {
  // Shown after a count, as in "3 node(s) lacked a required label". Keep names and numbers for `detail`, so that
  // equal reasons add up.
  const char *reason;
  // Shown for one node, under `wasched explain`. It may be NULL.
  const char *detail;
  bool preemption_may_help;
} ws_rejection;

// Rejects a node of the batch. One that is rejected again gathers the reasons.
void ws_reject(ws_verdicts *verdicts, ws_node node, ws_rejection why);
void ws_reject_pod(ws_verdicts *verdicts, ws_rejection why);
// The contract's `verdicts`, for `only`, `capacity` and rejecting by row.
wasched_policy_predicate_types_borrow_verdicts_t ws_raw_verdicts(const ws_verdicts *verdicts);
void ws_annotate_pod(ws_effects effects, const char *key, const char *value);

// Promises that, in this call, each node's answer would be the same in any batch.
void ws_rows_are_independent(void);
// Adds a line to the call's log.
void ws_log(const char *message);

// ---- Text

// Formats like printf, into new memory.
__attribute__((format(printf, 1, 2))) const char *ws_format(const char *format, ...);
// Converts between C's strings and the contract's, which have a length and no terminator.
contract_string_t ws_string(const char *text);
const char *ws_text(contract_string_t string);

#endif
