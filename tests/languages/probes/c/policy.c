// See ../cases.yaml and rule-cases.yaml.

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "wasched.h"
#include "wasched/derive.h"
#include "wasched/describe.h"
#include "wasched/groups.h"
#include "wasched/objects.h"
#include "wasched/pods.h"
#include "wasched/rules.h"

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

static const char *describe(ws_node node) {
  const char *taint = ws_taints(node).len ? ws_text(ws_taints(node).ptr[0].key) : "-";
  return ws_format("%s %s %s %s %s %" PRId64 " %" PRId64, ws_name(node), or_dash(ws_label(node, "zone")),
                   or_dash(ws_annotation(node, "note")), ws_field(node, "/metadata/name"), taint,
                   ws_allocatable(node, "cpu"), ws_requested(node, "cpu"));
}

static void read_all(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  const char *detail = ws_format("%s %s %s %" PRId64, ws_pod_label(pod, "app"), ws_pod_annotation(pod, "owner"),
                                 ws_pod_field(pod, "/spec/schedulerName"), ws_pod_request(pod, "cpu"));
  WS_FOR_EACH (node, nodes) {
    ws_reject(verdicts, node, (ws_rejection){describe(node), detail, ws_requested(node, "cpu") > 0});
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

static ws_rejection by_zone_and_pods(ws_part part, void *runs) {
  ++*(int *)runs;
  const char *zone = ws_label(part, "zone");
  if (zone && strcmp(zone, "zone-1") == 0) {
    return (ws_rejection){.reason = "in zone-1", .detail = ws_format("%" PRId64, ws_allocatable(part, "cpu"))};
  }
  if (!zone && ws_count(part, ws_all_pods()) > 0) {
    return (ws_rejection){.reason = "has pods", .preemption_may_help = true};
  }
  return WS_PASS;
}

static ws_rejection by_everything(ws_part part, void *context) {
  ws_node node = ws_node_of(part);
  return (ws_rejection){.reason = describe(node), .detail = ws_format("%u", node.row)};
}

static ws_rejection by_devices(ws_part part, void *context) {
  const char *devices = or_dash(ws_published(part, "devices"));
  return (ws_rejection){.reason = ws_format("%u %s", ws_kubernetes_minor_version(), devices)};
}

static int64_t cpu_of(ws_part part, void *context) { return ws_allocatable(part, "cpu"); }

static int64_t huge_cpu_of(ws_part part, void *context) { return ws_allocatable(part, "cpu") << 50; }

static int64_t row_or_number(ws_part part, void *context) {
  uint32_t row = ws_node_of(part).row;
  return row == 5 ? number : row;
}

static const char *one_column(ws_part part) {
  if (strcmp(text, "annotation") == 0) {
    return ws_annotation(part, "example.com/note");
  }
  if (strcmp(text, "field") == 0) {
    return ws_field(part, "/metadata/labels/zone");
  }
  if (strcmp(text, "json") == 0) {
    return ws_field_json(part, "/metadata/labels/zone");
  }
  if (strcmp(text, "name") == 0) {
    return ws_name(part);
  }
  if (strcmp(text, "taints") == 0) {
    return ws_taints(part).len ? ws_text(ws_taints(part).ptr[0].key) : NULL;
  }
  if (strcmp(text, "requested") == 0) {
    return ws_requested(part, "cpu") > 0 ? "requested" : NULL;
  }
  if (strcmp(text, "count") == 0) {
    ws_pods *tiered = ws_matching(ws_all_pods(), "tier", "Exists", NULL);
    uint32_t of_web = ws_count(part, ws_with_label(tiered, "app", "web"));
    return of_web < ws_count(part, ws_with_label(tiered, "app", "db")) ? "counted" : NULL;
  }
  return ws_node_of(part).row == 2 ? "third" : NULL;
}

static ws_rejection by_one_column(ws_part part, void *context) { return (ws_rejection){.reason = one_column(part)}; }

static ws_rejection keep_part(ws_part part, void *kept) {
  *(ws_part *)kept = part;
  return WS_PASS;
}

static const char *read_object(void) {
  ws_object sizes = ws_get_object("ConfigMap", "default", "sizes");
  ws_object other = ws_get_object("ConfigMap", "default", "other");
  int64_t bytes = 0;
  int64_t parsed = 0;
  ws_object_quantity(sizes, "/data/small", &bytes);
  ws_parse_quantity(ws_object_data(sizes, "small"), 0, &parsed);
  assert(parsed == bytes);
  return ws_format("%s %s %s %" PRId64 " %s %s", ws_object_exists(sizes) ? "true" : "false",
                   ws_object_exists(other) ? "true" : "false", ws_object_data(sizes, "small"), bytes,
                   ws_object_annotation(sizes, "example.com/a~b"), ws_object_json(sizes, "/metadata/name"));
}

__attribute__((noinline)) static void spin(void) {
  for (volatile bool forever = true; forever;) {
  }
}

static void log_pods(ws_pod pod) {
  ws_pods *replicas = ws_replicas(pod);
  int64_t of_app = ws_pods_request(ws_with_label(ws_all_pods(), "app", "web"), "cpu");
  int64_t of_namespace = ws_pods_request(ws_pods_in("default"), "cpu");
  const char *team = ws_object_field(ws_get_object("Namespace", "", "default"), "/metadata/labels/team");
  printf("%s %u %u %u %" PRId64 " %" PRId64 " %s\n", ws_pod_workload(pod), ws_count_all(replicas),
         ws_count_by(replicas, "zone")[0].count, ws_count_on(replicas, "zone", "zone-2"), of_app, of_namespace, team);
}

void policy_describe(ws_description description) {
  if (is("scorer")) {
    ws_omit_hook(description, "filter");
  } else if (is("needy")) {
    ws_needs_kind(description, "ConfigMap");
  } else if (is("published")) {
    ws_needs_published(description, "devices");
  }
}

ws_error policy_derive(const char *key, ws_bytes *value) {
  if (strcmp(text, "fail") == 0) {
    return "nothing to derive";
  }
  const char *joined = ws_format("%s of %s", key, ws_object_label(ws_get_object("Namespace", "", "default"), "team"));
  *value = (ws_bytes){joined, strlen(joined)};
  return NULL;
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
  } else if (is("parts")) {
    int runs = 0;
    ws_check(verdicts, by_zone_and_pods, &runs);
    printf("the rule ran %d times\n", runs);
  } else if (is("apart")) {
    ws_check(verdicts, by_everything, NULL);
  } else if (is("column")) {
    ws_check(verdicts, by_one_column, NULL);
  } else if (is("mixed")) {
    ws_reject(verdicts, (ws_node){nodes, 0}, (ws_rejection){.reason = "before"});
    ws_check(verdicts, by_one_column, NULL);
    ws_reject(verdicts, (ws_node){nodes, 0}, (ws_rejection){.reason = "after"});
  } else if (is("escape")) {
    ws_part kept = {0};
    ws_check(verdicts, keep_part, &kept);
    ws_label(kept, "zone");
  } else if (is("object")) {
    ws_reject_pod(verdicts, (ws_rejection){.reason = read_object()});
  } else if (is("loop")) {
    spin();
  } else if (is("published")) {
    ws_check(verdicts, by_devices, NULL);
  } else if (is("pods")) {
    log_pods(pod);
  } else if (is("derive")) {
    ws_reject_pod(verdicts, (ws_rejection){.reason = ws_derived("é").ptr});
  } else if (is("veto") || is("scorer")) {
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
  return NULL;
}

ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores) {
  if (is("parts")) {
    ws_score_by(nodes, scores, cpu_of, NULL, WS_NORMALIZED);
    return NULL;
  }
  if (is("reversed")) {
    ws_score_by(nodes, scores, huge_cpu_of, NULL, WS_NORMALIZED_REVERSED);
    return NULL;
  }
  if (is("numbered")) {
    ws_score_by(nodes, scores, row_or_number, NULL, WS_UNSCALED);
    return NULL;
  }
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

ws_error policy_assign_group(ws_pod pod, ws_membership membership) {
  const char *team = ws_pod_label(pod, "team");
  if (!team) {
    return NULL;
  }
  if (strcmp(team, "held") == 0) {
    ws_hold(membership, "its coach is late");
  } else if (strcmp(team, "refused") == 0) {
    ws_refuse(membership, "no such sport");
  } else {
    ws_join_group(membership, "/metadata/labels/team", ws_format("team-%s", team), "Team.example.com", number);
    ws_evict_together(membership);
  }
  return NULL;
}

static void propose_zone(ws_nodes *nodes, ws_proposals proposals, int zone, uint32_t at_most) {
  const char *wanted = ws_format("zone-%d", zone);
  uint32_t *rows = calloc(ws_len(nodes), sizeof *rows);
  assert(rows);
  size_t len = 0;
  WS_FOR_EACH (node, nodes) {
    if (strcmp(or_dash(ws_label(node, "zone")), wanted) == 0) {
      rows[len++] = node.row;
    }
  }
  ws_domain(proposals, ws_format("zone %d", zone), rows, len, at_most);
  free(rows);
}

ws_error policy_propose_domains(ws_pod pod, ws_nodes *nodes, ws_proposals proposals) {
  const ws_group *group = ws_pod_group(pod);
  if (strcmp(group->value, "rejected") == 0) {
    uint32_t pending = wasched_policy_cluster_method_objects_len(ws_pending(proposals));
    ws_reject_group(proposals, ws_format("%s %s %u %u %u %u", group->name, group->kind, group->minimum,
                                         ws_count_all(ws_placed_members(pod)), pending, ws_needed(proposals)));
  } else if (strcmp(group->value, "demanding") == 0) {
    ws_require_members(proposals, (uint32_t[]){2}, 1);
  }
  propose_zone(nodes, proposals, 1, 1);
  propose_zone(nodes, proposals, 2, UINT32_MAX);
  return NULL;
}
