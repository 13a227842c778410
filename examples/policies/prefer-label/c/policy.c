// Prefers, or requires, nodes that carry a label.

#include <string.h>

#include "wasched.h"
#include "wasched/describe.h"
#include "wasched/rules.h"

const ws_about policy_about = {.name = "prefer-label", .version = "0.1.0"};

static const char *label;
static const char *value;
static bool required = false;

const ws_argument policy_arguments[] = {
    {.name = "label", .text = &label, .description = "The key of a node label."},
    {.name = "value", .text = &value, .description = "The value that nodes should have for it."},
    {.name = "required", .flag = &required, .optional = true, .description = "Whether other nodes are rejected too."},
    {0},
};

// A part is all the nodes that a rule cannot tell apart: here, those with one value of the label.
static bool is_on(ws_part part) {
  const char *found = ws_label(part, label);
  return found && strcmp(found, value) == 0;
}

static ws_rejection require_label(ws_part part, void *context) {
  return is_on(part) ? WS_PASS : (ws_rejection){.reason = "node(s) didn't have the required label"};
}

static int64_t prefer_label(ws_part part, void *context) { return is_on(part) ? 100 : 0; }

ws_error policy_filter(ws_pod pod, ws_nodes *nodes, ws_verdicts *verdicts) {
  ws_rows_are_independent();
  if (required) {
    ws_check(verdicts, require_label, NULL);
  }
  return NULL;
}

ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores) {
  ws_rows_are_independent();
  ws_score_by(nodes, scores, prefer_label, NULL, WS_UNSCALED);
  return NULL;
}
