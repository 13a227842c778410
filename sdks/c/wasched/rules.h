// Rules about one node, which run once for each distinct set of the values that they read.
//
// A label rule over 5,000 nodes in three zones runs three times. So a rule must depend on nothing else that changes,
// such as how often it has run. Where few nodes are alike, WS_FOR_EACH is quicker.

#ifndef WASCHED_RULES_H
#define WASCHED_RULES_H

#include "../wasched.h"

// All the nodes that share what the rule has read so far. Reading one after its rule has returned fails the call.
// Its fields are the SDK's own.
typedef struct {
  struct wasched_parts *parts;
  uint32_t number;
} ws_part;

// Returns why the nodes are rejected, or WS_PASS. `context` is what `ws_check` was given.
typedef ws_rejection ws_filter_rule(ws_part part, void *context);
#define WS_PASS ((ws_rejection){0})

// Judges the batch that `policy_filter` was given.
WS_API void ws_check(ws_verdicts *verdicts, ws_filter_rule *rule, void *context);

// Returns the nodes' score. `context` is what `ws_score_by` was given.
typedef int64_t ws_score_rule(ws_part part, void *context);

// How a rule's results become scores from 0 to 100. Only WS_UNSCALED keeps rows independent.
typedef enum {
  // They are in that range already.
  WS_UNSCALED,
  // The greatest becomes 100, and the others are rounded towards 0. If none is positive they stay as they are.
  WS_NORMALIZED,
  // Less is better: the greatest becomes 0, and 0 becomes 100. If none is positive, all become 100.
  WS_NORMALIZED_REVERSED,
} ws_scaling;

// Sets `scores[row]` for every row of `nodes`.
WS_API void ws_score_by(ws_nodes *nodes, int *scores, ws_score_rule *rule, void *context, ws_scaling scaling);

// These read a part as their namesakes in wasched.h read a node. For counts of pods, see pods.h.
WS_API const char *ws_label(ws_part part, const char *key);
WS_API const char *ws_annotation(ws_part part, const char *key);
WS_API const char *ws_field(ws_part part, const char *pointer);
WS_API wasched_policy_types_list_taint_t ws_taints(ws_part part);
WS_API int64_t ws_allocatable(ws_part part, const char *resource);
WS_API int64_t ws_requested(ws_part part, const char *resource);

// Like `ws_field`, but a string keeps its quotes, so that "8" and 8 can be told apart.
WS_API const char *ws_field_json(ws_part part, const char *pointer);
WS_API const char *ws_field_json(ws_node node, const char *pointer);

// What another policy says of the node, or NULL. `policy_describe` must call `ws_needs_published` with the key.
WS_API const char *ws_published(ws_part part, const char *key);
WS_API const char *ws_published(ws_node node, const char *key);

// The node's name. A rule that reads it runs for every node.
WS_API const char *ws_name(ws_part part);
// Leaves one node in the part and returns it, for its row. A rule that calls this runs for every node.
WS_API ws_node ws_node_of(ws_part part);

// The Kubernetes release to decide as, for rules that differ between releases: 36 stands for 1.36.
WS_API uint32_t ws_kubernetes_minor_version(void);

#endif
