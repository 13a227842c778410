// Prefers, or requires, nodes that carry a label.

#include <string.h>

#include "wasched.h"

static const char *label;
static const char *value;
static bool required = false;

const ws_argument policy_arguments[] = {
    {.name = "label", .text = &label},
    {.name = "value", .text = &value},
    {.name = "required", .flag = &required, .optional = true},
    {0},
};

static bool is_on(ws_node node) {
  const char *found = ws_label(node, label);
  return found && strcmp(found, value) == 0;
}

ws_error policy_filter(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  ws_rows_are_independent();
  if (!required) {
    return NULL;
  }
  WS_FOR_EACH (node, nodes) {
    if (!is_on(node)) {
      ws_reject(verdicts, node, (ws_rejection){.reason = "node(s) didn't have the required label"});
    }
  }
  return NULL;
}

ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores) {
  ws_rows_are_independent();
  WS_FOR_EACH (node, nodes) {
    scores[node.row] = is_on(node) ? 100 : 0;
  }
  return NULL;
}
