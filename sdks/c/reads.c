// Reads of the pod and of nodes: columns that are fetched on first use, and totals of the pods on all nodes.

#include "internal.h"

#include <string.h>

typedef wasched_policy_cluster_borrow_nodes_t raw_nodes;

typedef struct column {
  struct column *next;
  contract_string_t key;
  const char **texts;
  const uint32_t *index;
  const int64_t *amounts;
  const uint32_t *counts;
} column;

struct ws_nodes {
  raw_nodes raw;
  bool has_len, has_taints;
  uint32_t len;
  const char **names;
  wasched_policy_cluster_taint_column_t taints;
  column *labels, *annotations, *fields, *json_fields, *published, *allocatable, *requested, *counts;
};

ws_nodes *ws_wrap_nodes(raw_nodes raw) {
  ws_nodes *nodes = ws_allocate(1, sizeof *nodes);
  nodes->raw = raw;
  return nodes;
}

ws_nodes *ws_all_nodes(void) {
  return ws_wrap_nodes(wasched_policy_cluster_borrow_nodes(wasched_policy_cluster_static_nodes_all()));
}

raw_nodes ws_raw_nodes(const ws_nodes *nodes) { return nodes->raw; }

uint32_t ws_len(ws_nodes *nodes) {
  if (!nodes->has_len) {
    nodes->len = wasched_policy_cluster_method_nodes_len(nodes->raw);
    nodes->has_len = true;
  }
  return nodes->len;
}

static uint32_t checked_row(ws_node node) {
  ws_require(node.row < ws_len(node.nodes), "a node's row is out of range");
  return node.row;
}

// Returns the column with this key, which is empty if it is new.
static column *find(column **list, const char *key) {
  contract_string_t wanted = ws_string(key);
  while (*list && !ws_same((*list)->key, wanted)) {
    list = &(*list)->next;
  }
  if (!*list) {
    *list = ws_allocate(1, sizeof **list);
    (*list)->key = ws_string(ws_text(wanted));
  }
  return *list;
}

typedef void fetch_texts(raw_nodes, contract_string_t *, wasched_policy_cluster_text_column_t *);

static const char *text_of(ws_node node, column **list, const char *key, fetch_texts *fetch) {
  column *found = find(list, key);
  if (!found->texts) {
    contract_string_t name = ws_string(key);
    wasched_policy_cluster_text_column_t fetched;
    fetch(node.nodes->raw, &name, &fetched);
    found->index = fetched.index.ptr;
    found->texts = (const char **)ws_allocate(fetched.values.len, sizeof *found->texts);
    for (size_t i = 0; i < fetched.values.len; i++) {
      found->texts[i] = fetched.values.ptr[i].is_some ? ws_text(fetched.values.ptr[i].val) : NULL;
    }
  }
  return found->texts[found->index[checked_row(node)]];
}

typedef void fetch_amounts(raw_nodes, contract_string_t *, contract_list_s64_t *);

static int64_t amount_of(ws_node node, column **list, const char *resource, fetch_amounts *fetch) {
  column *found = find(list, resource);
  if (!found->amounts) {
    contract_string_t name = ws_string(resource);
    contract_list_s64_t fetched;
    fetch(node.nodes->raw, &name, &fetched);
    found->amounts = fetched.ptr;
  }
  return found->amounts[checked_row(node)];
}

const char *ws_name(ws_node node) {
  ws_nodes *nodes = node.nodes;
  if (!nodes->names) {
    contract_list_string_t fetched;
    wasched_policy_cluster_method_nodes_names(nodes->raw, &fetched);
    nodes->names = (const char **)ws_allocate(fetched.len, sizeof *nodes->names);
    for (size_t row = 0; row < fetched.len; row++) {
      nodes->names[row] = ws_text(fetched.ptr[row]);
    }
  }
  return nodes->names[checked_row(node)];
}

const char *ws_label(ws_node node, const char *key) {
  return text_of(node, &node.nodes->labels, key, wasched_policy_cluster_method_nodes_label);
}

const char *ws_annotation(ws_node node, const char *key) {
  return text_of(node, &node.nodes->annotations, key, wasched_policy_cluster_method_nodes_annotation);
}

const char *ws_field(ws_node node, const char *pointer) {
  return text_of(node, &node.nodes->fields, pointer, wasched_policy_cluster_method_nodes_field);
}

WS_API const char *ws_field_json(ws_node node, const char *pointer) {
  return text_of(node, &node.nodes->json_fields, pointer, wasched_policy_cluster_method_nodes_field_json);
}

WS_API const char *ws_published(ws_node node, const char *key) {
  return text_of(node, &node.nodes->published, key, wasched_policy_cluster_method_nodes_published);
}

wasched_policy_types_list_taint_t ws_taints(ws_node node) {
  ws_nodes *nodes = node.nodes;
  if (!nodes->has_taints) {
    wasched_policy_cluster_method_nodes_taints(nodes->raw, &nodes->taints);
    nodes->has_taints = true;
  }
  return nodes->taints.values.ptr[nodes->taints.index.ptr[checked_row(node)]];
}

int64_t ws_allocatable(ws_node node, const char *resource) {
  return amount_of(node, &node.nodes->allocatable, resource, wasched_policy_cluster_method_nodes_allocatable);
}

int64_t ws_requested(ws_node node, const char *resource) {
  return amount_of(node, &node.nodes->requested, resource, wasched_policy_cluster_method_nodes_requested);
}

WS_API uint32_t ws_count(ws_node node, ws_pods *pods) {
  column *found = find(&node.nodes->counts, ws_key_of(pods));
  if (!found->counts) {
    contract_list_u32_t fetched;
    wasched_policy_cluster_method_nodes_count_pods(node.nodes->raw, ws_raw_query(pods), &fetched);
    found->counts = fetched.ptr;
  }
  return found->counts[checked_row(node)];
}

WS_API uint32_t ws_count_all(ws_pods *pods) {
  return wasched_policy_cluster_method_nodes_total_pods(ws_raw_nodes(ws_all_nodes()), ws_raw_query(pods));
}

WS_API const ws_label_count *ws_count_by(ws_pods *pods, const char *node_label) {
  contract_string_t key = ws_string(node_label);
  contract_list_tuple2_string_u32_t totals;
  wasched_policy_cluster_method_nodes_total_pods_by(ws_raw_nodes(ws_all_nodes()), ws_raw_query(pods), &key, &totals);
  ws_label_count *counts = ws_allocate(totals.len + 1, sizeof *counts);
  for (size_t index = 0; index < totals.len; index++) {
    counts[index] = (ws_label_count){ws_text(totals.ptr[index].f0), totals.ptr[index].f1};
  }
  return counts;
}

WS_API uint32_t ws_count_on(ws_pods *pods, const char *node_label, const char *value) {
  ws_require(value, "ws_count_on needs a value");
  const ws_label_count *found = ws_count_by(pods, node_label);
  while (found->value && strcmp(found->value, value) != 0) {
    found++;
  }
  return found->count;
}

WS_API int64_t ws_pods_request(ws_pods *pods, const char *resource) {
  contract_string_t name = ws_string(resource);
  return wasched_policy_cluster_method_nodes_total_request(ws_raw_nodes(ws_all_nodes()), ws_raw_query(pods), &name);
}

static const char *pod_text(ws_pod pod, const char *key, bool read(ws_pod, contract_string_t *, contract_string_t *)) {
  contract_string_t name = ws_string(key);
  contract_string_t value;
  return read(pod, &name, &value) ? ws_text(value) : NULL;
}

const char *ws_pod_label(ws_pod pod, const char *key) {
  return pod_text(pod, key, wasched_policy_cluster_method_pod_label);
}

const char *ws_pod_annotation(ws_pod pod, const char *key) {
  return pod_text(pod, key, wasched_policy_cluster_method_pod_annotation);
}

const char *ws_pod_field(ws_pod pod, const char *pointer) {
  return pod_text(pod, pointer, wasched_policy_cluster_method_pod_field);
}

int64_t ws_pod_request(ws_pod pod, const char *resource) {
  contract_string_t name = ws_string(resource);
  return wasched_policy_cluster_method_pod_request_or(pod, &name, 0);
}
