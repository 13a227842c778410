// Scores by a rule about one node.

#include "internal.h"

#include <limits.h>
#include <stdlib.h>

#define MAX_SCORE 100

static __int128 scaled(int64_t result, int64_t greatest, ws_scaling scaling) {
  if (scaling == WS_UNSCALED || greatest == 0) {
    return scaling == WS_NORMALIZED_REVERSED ? MAX_SCORE : result;
  }
  __int128 share = (__int128)result * MAX_SCORE / greatest;
  return scaling == WS_NORMALIZED_REVERSED ? MAX_SCORE - share : share;
}

// A score that is out of range must stay so, and not wrap around into it.
static int saturated(__int128 score) {
  if (score < INT_MIN) {
    return INT_MIN;
  }
  return score > INT_MAX ? INT_MAX : (int)score;
}

WS_API void ws_score_by(ws_nodes *nodes, int *scores, ws_score_rule *rule, void *context, ws_scaling scaling) {
  // There may be a part for each row, but seldom is, and zeroing that much memory would cost fuel for each.
  int64_t *results = malloc((ws_len(nodes) + 1) * sizeof *results);
  ws_require(results, "out of memory");
  int64_t greatest = 0;
  uint32_t count = 0;
  ws_part part = ws_first_part(nodes);
  for (; ws_begin_part(part); part.number++) {
    int64_t result = rule(part, context);
    greatest = result > greatest ? result : greatest;
    results[count++] = result;
  }

  const ws_partition *partition = ws_partition_of(part);
  int *by_part = partition ? ws_allocate(count, sizeof *by_part) : scores;
  for (uint32_t number = 0; number < count; number++) {
    by_part[number] = saturated(scaled(results[number], greatest, scaling));
  }
  if (partition) {
    contract_list_u32_t index;
    wasched_policy_cluster_method_partition_index(*partition, &index);
#pragma clang loop unroll_count(8)
    for (size_t row = 0; row < index.len; row++) {
      scores[row] = by_part[index.ptr[row]];
    }
  }
}
