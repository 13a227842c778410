// See ../cases.yaml.

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "wasched.h"

static const char *act;
static const char *text = "";
static int64_t number = 0;

const ws_argument policy_arguments[] = {
    {.name = "act", .text = &act},
    {.name = "text", .text = &text, .optional = true},
    {.name = "number", .number = &number, .optional = true},
    {0},
};

static bool is(const char *name) { return strcmp(act, name) == 0; }

static const char *or_dash(const char *found) { return found ? found : "-"; }

static void read_all(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  const char *detail = ws_format("%s %s %s %" PRId64, ws_pod_label(pod, "app"), ws_pod_annotation(pod, "owner"),
                                 ws_pod_field(pod, "/spec/schedulerName"), ws_pod_request(pod, "cpu"));
  WS_FOR_EACH (node, nodes) {
    const char *taint = ws_taints(node).len ? ws_text(ws_taints(node).ptr[0].key) : "-";
    const char *reason =
        ws_format("%s %s %s %s %s %" PRId64 " %" PRId64, ws_name(node), or_dash(ws_label(node, "zone")),
                  or_dash(ws_annotation(node, "note")), ws_field(node, "/metadata/name"), taint,
                  ws_allocatable(node, "cpu"), ws_requested(node, "cpu"));
    ws_reject(verdicts, node, (ws_rejection){reason, detail, ws_requested(node, "cpu") > 0});
  }
}

static void use_contract(ws_nodes *nodes, ws_verdicts *verdicts) {
  contract_string_t last = ws_string(ws_name((ws_node){ws_all_nodes(), 2}));
  wasched_policy_predicate_types_method_verdicts_only(ws_raw_verdicts(verdicts), &(contract_list_string_t){&last, 1});

  wasched_policy_cluster_own_pod_query_t query =
      wasched_policy_cluster_constructor_pod_query(&(wasched_policy_cluster_selector_t){0});
  contract_list_u32_t counts;
  wasched_policy_cluster_method_nodes_count_pods(ws_raw_nodes(nodes), wasched_policy_cluster_borrow_pod_query(query),
                                                 &counts);
  wasched_policy_predicate_types_method_verdicts_capacity(ws_raw_verdicts(verdicts), &counts);

  contract_string_t kind = ws_string("Namespace");
  contract_string_t pointer = ws_string("/metadata/labels/team");
  wasched_policy_cluster_object_name_t name = {ws_string(""), ws_string("default")};
  wasched_policy_cluster_own_objects_t namespaces =
      wasched_policy_cluster_static_objects_get(&kind, &(wasched_policy_cluster_list_object_name_t){&name, 1});
  wasched_policy_cluster_text_column_t teams;
  wasched_policy_cluster_method_objects_text(wasched_policy_cluster_borrow_objects(namespaces), &pointer, &teams);

  contract_string_t quantity = ws_string("1.5Ki");
  int64_t bytes = 0;
  wasched_policy_context_parse_quantity(&quantity, 0, &bytes);
  ws_log(ws_format("%s %" PRId64 " %s %s", ws_text(teams.values.ptr[0].val), bytes,
                   wasched_policy_context_reached(0) ? "true" : "false",
                   wasched_policy_context_reached(1LL << 40) ? "true" : "false"));
}

static void fit(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  ws_rows_are_independent();
  int64_t cpu = ws_pod_request(pod, "cpu");
  WS_FOR_EACH (node, nodes) {
    if (ws_taints(node).len) {
      ws_reject(verdicts, node, (ws_rejection){.reason = "tainted"});
    } else if (ws_allocatable(node, "cpu") - ws_requested(node, "cpu") < cpu) {
      ws_reject(verdicts, node, (ws_rejection){.reason = "full", .preemption_may_help = true});
    }
  }
}

ws_error policy_validate(void) { return is("invalid") ? "no such act" : NULL; }

ws_error policy_filter(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  if (is("read")) {
    read_all(pod, nodes, verdicts);
  } else if (is("twice")) {
    WS_FOR_EACH (node, nodes) {
      for (uint32_t turn = 0; turn < 2; turn++) {
        ws_reject(verdicts, node, (ws_rejection){.reason = (node.row + turn) % 2 ? "odd" : "even"});
      }
    }
  } else if (is("veto")) {
    ws_reject_pod(verdicts, (ws_rejection){.reason = "not today"});
  } else if (is("echo")) {
    ws_reject_pod(verdicts, (ws_rejection){.reason = ws_format("%s %" PRId64, text, number)});
  } else if (is("raw")) {
    use_contract(nodes, verdicts);
  } else if (is("fit")) {
    fit(pod, nodes, verdicts);
  } else if (is("print")) {
    printf("printed by the probe");
  } else if (is("clock")) {
    printf("the time is %lld\n", (long long)time(NULL));
  } else if (is("random")) {
    getentropy(&number, sizeof number);
    printf("%" PRId64 "\n", number);
  } else if (is("input")) {
    printf("%d\n", getchar());
  } else if (is("error")) {
    return "the probe gave up";
  }
  assert(!is("crash") && "the probe crashed");
  for (volatile bool forever = is("loop"); forever;) {
  }
  return NULL;
}

ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores) {
  if (is("overflow")) {
    WS_FOR_EACH (node, nodes) {
      scores[node.row] = 300;
    }
    return NULL;
  }
  if (!is("fit")) {
    return WS_SKIP;
  }
  ws_rows_are_independent();
  int64_t cpu = ws_pod_request(pod, "cpu");
  WS_FOR_EACH (node, nodes) {
    int64_t used = 100 * (ws_requested(node, "cpu") + cpu) / ws_allocatable(node, "cpu");
    scores[node.row] = used < 100 ? (int)(100 - used) : 0;
  }
  return NULL;
}

ws_error policy_reserve(ws_pod pod, ws_node node, ws_effects effects) {
  ws_annotate_pod(effects, "example.com/node", ws_name(node));
  return NULL;
}
