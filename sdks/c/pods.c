// Sets of pods. Each is a description, from which a read makes the contract's query.

#include "internal.h"

#include <string.h>

struct wasched_pods {
  wasched_policy_cluster_selector_t selector;
  const char *namespace_name;
  const char *workload;
  const ws_group *group;
  const char *key;
};

static const struct wasched_pods ALL = {.key = ""};

// The text's length is given, so that no text can pass for several parts.
static void extend_key(struct wasched_pods *pods, const char *name, const char *text) {
  pods->key = ws_format("%s%s%zu:%s", pods->key, name, strlen(text), text);
}

static struct wasched_pods *copy_of(ws_pods *pods) {
  struct wasched_pods *copy = ws_allocate(1, sizeof *copy);
  *copy = *pods;
  return copy;
}

static contract_string_t kept(const char *text) { return ws_string(ws_text(ws_string(text))); }

WS_API const char *ws_key_of(ws_pods *pods) { return pods->key; }

WS_API const char *ws_pod_namespace(ws_pod pod) {
  contract_string_t name;
  wasched_policy_cluster_method_pod_namespace(pod, &name);
  return ws_text(name);
}

WS_API const char *ws_pod_workload(ws_pod pod) {
  contract_string_t workload;
  wasched_policy_cluster_method_pod_workload(pod, &workload);
  return ws_text(workload);
}

WS_API ws_pods *ws_all_pods(void) { return &ALL; }

WS_API ws_pods *ws_pods_in(const char *namespace_name) {
  ws_require(namespace_name, "ws_pods_in needs a namespace");
  struct wasched_pods *pods = copy_of(&ALL);
  pods->namespace_name = ws_text(ws_string(namespace_name));
  extend_key(pods, "namespace", namespace_name);
  return pods;
}

WS_API ws_pods *ws_replicas(ws_pod pod) {
  struct wasched_pods *pods = copy_of(ws_pods_in(ws_pod_namespace(pod)));
  pods->workload = ws_pod_workload(pod);
  extend_key(pods, "workload", pods->workload);
  return pods;
}

WS_API ws_pods *ws_placed_members(ws_pod pod) {
  const ws_group *group = ws_pod_group(pod);
  if (!group) {
    return NULL;
  }
  struct wasched_pods *pods = copy_of(ws_pods_in(ws_pod_namespace(pod)));
  pods->group = group;
  extend_key(pods, "mark", group->mark);
  extend_key(pods, "reads", group->value);
  return pods;
}

WS_API ws_pods *ws_with_label(ws_pods *pods, const char *key, const char *value) {
  ws_require(value, "ws_with_label needs a value");
  return ws_matching(pods, key, "In", (const char *[]){value, NULL});
}

WS_API ws_pods *ws_matching(ws_pods *pods, const char *key, const char *operator_name, const char *const *values) {
  struct wasched_pods *fewer = copy_of(pods);
  extend_key(fewer, "key", key);
  extend_key(fewer, "operator", operator_name);
  size_t count = 0;
  while (values && values[count]) {
    count++;
  }
  contract_list_string_t list = {ws_allocate(count, sizeof *list.ptr), count};
  for (size_t index = 0; index < count; index++) {
    list.ptr[index] = kept(values[index]);
    extend_key(fewer, "value", values[index]);
  }

  size_t earlier = pods->selector.len;
  wasched_policy_types_requirement_t *requirements = ws_allocate(earlier + 1, sizeof *requirements);
  for (size_t index = 0; index < earlier; index++) {
    requirements[index] = pods->selector.ptr[index];
  }
  requirements[earlier] = (wasched_policy_types_requirement_t){kept(key), kept(operator_name), list};
  fewer->selector = (wasched_policy_cluster_selector_t){requirements, earlier + 1};
  return fewer;
}

WS_API wasched_policy_cluster_borrow_pod_query_t ws_raw_query(ws_pods *pods) {
  wasched_policy_cluster_selector_t selector = pods->selector;
  wasched_policy_cluster_borrow_pod_query_t query =
      wasched_policy_cluster_borrow_pod_query(wasched_policy_cluster_constructor_pod_query(&selector));
  if (pods->namespace_name) {
    contract_string_t name = ws_string(pods->namespace_name);
    wasched_policy_cluster_method_pod_query_in_namespaces(query, &(contract_list_string_t){&name, 1}, NULL);
  }
  if (pods->workload) {
    contract_string_t workload = ws_string(pods->workload);
    wasched_policy_cluster_method_pod_query_in_workload(query, &workload);
  }
  if (pods->group) {
    contract_string_t mark = ws_string(pods->group->mark);
    contract_string_t value = ws_string(pods->group->value);
    contract_string_t deletion = ws_string("/metadata/deletionTimestamp");
    wasched_policy_cluster_method_pod_query_with_value(query, &mark, &value);
    wasched_policy_cluster_method_pod_query_with_field(query, &deletion, false);
  }
  return query;
}
