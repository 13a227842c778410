// A partition of some nodes while a rule goes through its parts, split by each column that the rule reads.

#include "internal.h"

// Up to this many nodes, the calls to the host that a partition takes cost more than they save.
#define FEW_NODES 4
#define NO_PART UINT32_MAX

typedef uint32_t split_by_key(ws_partition, uint32_t, contract_string_t *);

// The keys of one sort of column that the parts have been split by.
typedef struct split {
  struct split *next;
  contract_string_t key;
} split;

struct wasched_parts {
  ws_nodes *nodes;
  // If the nodes are few there is no partition, and each row is a part.
  bool has_partition;
  ws_partition partition;
  uint32_t count;
  // The part that the rule is deciding. Those before it are never split again.
  uint32_t current;
  // The first row of each part that there was when these were taken.
  ws_nodes *firsts;
  split *labels, *fields, *published, *allocatable, *requested, *counts;
  // Each part's first row, once every row that is left has a part of its own.
  uint32_t *first_rows;
};

WS_API ws_part ws_first_part(ws_nodes *nodes) {
  struct wasched_parts *parts = ws_allocate(1, sizeof *parts);
  *parts = (struct wasched_parts){.nodes = nodes, .count = ws_len(nodes), .firsts = nodes};
  if (parts->count > FEW_NODES) {
    parts->has_partition = true;
    parts->partition =
        wasched_policy_cluster_borrow_partition(wasched_policy_cluster_constructor_partition(ws_raw_nodes(nodes)));
    parts->count = 1;
    parts->firsts = NULL;
  }
  return (ws_part){parts, 0};
}

WS_API bool ws_begin_part(ws_part part) {
  struct wasched_parts *parts = part.parts;
  if (part.number == parts->count) {
    parts->current = NO_PART;
    return false;
  }
  if (!parts->firsts || part.number == ws_len(parts->firsts)) {
    parts->firsts = ws_wrap_nodes(
        wasched_policy_cluster_borrow_nodes(wasched_policy_cluster_method_partition_firsts(parts->partition)));
  }
  parts->current = part.number;
  return true;
}

WS_API const ws_partition *ws_partition_of(ws_part part) {
  return part.parts->has_partition ? &part.parts->partition : NULL;
}

// A part that has been decided is not split again, so a later read would give its first node's value as that of all.
static ws_node first_of(ws_part part) {
  ws_require(part.parts && part.number == part.parts->current,
             "a rule's part was read after the rule had returned; to keep a node, call ws_node_of");
  return (ws_node){part.parts->firsts, part.number};
}

// Notes a split, and returns whether it has yet to be made.
static bool is_new(const struct wasched_parts *parts, split **list, contract_string_t key) {
  if (!parts->has_partition) {
    return false;
  }
  while (*list && !ws_same((*list)->key, key)) {
    list = &(*list)->next;
  }
  if (*list) {
    return false;
  }
  *list = ws_allocate(1, sizeof **list);
  (*list)->key = ws_string(ws_text(key));
  return true;
}

// Returns a node that stands for the whole part in this column.
static ws_node split_by(ws_part part, split **list, const char *key, split_by_key *split_parts) {
  ws_node first = first_of(part);
  contract_string_t name = ws_string(key);
  if (is_new(part.parts, list, name)) {
    part.parts->count = split_parts(part.parts->partition, part.number, &name);
  }
  return first;
}

static ws_node split_by_field(ws_part part, const char *pointer) {
  return split_by(part, &part.parts->fields, pointer, wasched_policy_cluster_method_partition_split_by_field);
}

WS_API const char *ws_label(ws_part part, const char *key) {
  return ws_label(split_by(part, &part.parts->labels, key, wasched_policy_cluster_method_partition_split_by_label),
                  key);
}

WS_API const char *ws_annotation(ws_part part, const char *key) {
  return ws_annotation(split_by_field(part, ws_join("/metadata/annotations/", ws_escape_key(key))), key);
}

WS_API const char *ws_field(ws_part part, const char *pointer) {
  return ws_field(split_by_field(part, pointer), pointer);
}

WS_API const char *ws_field_json(ws_part part, const char *pointer) {
  return ws_field_json(split_by_field(part, pointer), pointer);
}

WS_API wasched_policy_types_list_taint_t ws_taints(ws_part part) {
  return ws_taints(split_by_field(part, "/spec/taints"));
}

WS_API int64_t ws_allocatable(ws_part part, const char *resource) {
  split_by_key *split_parts = wasched_policy_cluster_method_partition_split_by_allocatable;
  return ws_allocatable(split_by(part, &part.parts->allocatable, resource, split_parts), resource);
}

WS_API int64_t ws_requested(ws_part part, const char *resource) {
  split_by_key *split_parts = wasched_policy_cluster_method_partition_split_by_requested;
  return ws_requested(split_by(part, &part.parts->requested, resource, split_parts), resource);
}

WS_API uint32_t ws_count(ws_part part, ws_pods *pods) {
  ws_node first = first_of(part);
  struct wasched_parts *parts = part.parts;
  if (is_new(parts, &parts->counts, ws_string(ws_key_of(pods)))) {
    parts->count =
        wasched_policy_cluster_method_partition_split_by_count(parts->partition, part.number, ws_raw_query(pods));
  }
  return ws_count(first, pods);
}

WS_API const char *ws_published(ws_part part, const char *key) {
  ws_node first = first_of(part);
  struct wasched_parts *parts = part.parts;
  contract_string_t name = ws_string(key);
  if (is_new(parts, &parts->published, name)) {
    wasched_policy_cluster_text_column_t column;
    wasched_policy_cluster_method_nodes_published(ws_raw_nodes(parts->nodes), &name, &column);
    contract_list_s64_t values = {ws_allocate(column.index.len, sizeof *values.ptr), column.index.len};
    for (size_t row = 0; row < values.len; row++) {
      values.ptr[row] = column.index.ptr[row];
    }
    parts->count = wasched_policy_cluster_method_partition_split_by_values(parts->partition, part.number, &values);
  }
  return ws_published(first, key);
}

static void split_by_row(struct wasched_parts *parts) {
  uint32_t len = ws_len(parts->nodes);
  contract_list_s64_t rows = {ws_allocate(len, sizeof *rows.ptr), len};
  for (uint32_t row = 0; row < len; row++) {
    rows.ptr[row] = row;
  }
  parts->count = wasched_policy_cluster_method_partition_split_by_values(parts->partition, parts->current, &rows);

  contract_list_u32_t index;
  wasched_policy_cluster_method_partition_index(parts->partition, &index);
  parts->first_rows = ws_allocate(parts->count, sizeof *parts->first_rows);
  for (uint32_t row = len; row-- > 0;) {
    parts->first_rows[index.ptr[row]] = row;
  }
}

WS_API ws_node ws_node_of(ws_part part) {
  ws_node first = first_of(part);
  struct wasched_parts *parts = part.parts;
  if (!parts->has_partition) {
    return first;
  }
  if (!parts->first_rows) {
    split_by_row(parts);
  }
  return (ws_node){parts->nodes, parts->first_rows[part.number]};
}

WS_API const char *ws_name(ws_part part) { return ws_name(ws_node_of(part)); }
