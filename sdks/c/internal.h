// What the SDK's own files share. Include it first.

#ifndef WASCHED_INTERNAL_H
#define WASCHED_INTERNAL_H

// The policy may leave any hook undefined.
#define WS_HOOK(name) __attribute__((weak))
#include "wasched.h"
#include "wasched/derive.h"
#include "wasched/describe.h"
#include "wasched/groups.h"
#include "wasched/objects.h"
#include "wasched/pods.h"
#include "wasched/rules.h"

#include <stdlib.h>

// Fails the call with this message unless the condition holds.
static inline void ws_require(bool condition, const char *message) {
  if (!condition) {
    ws_log(message);
    abort();
  }
}

// Equality, eight bytes at a time. It runs once for each node, and `strcmp` on wasm goes byte by byte.
static inline bool ws_same(contract_string_t left, contract_string_t right) {
  if (left.len != right.len) {
    return false;
  }
  size_t at = 0;
  for (; at + 8 <= left.len; at += 8) {
    if (__builtin_memcmp(left.ptr + at, right.ptr + at, 8) != 0) {
      return false;
    }
  }
  while (at < left.len && left.ptr[at] == right.ptr[at]) {
    at++;
  }
  return at == left.len;
}

// Zeroed memory. It never returns NULL.
void *ws_allocate(size_t count, size_t size);
ws_nodes *ws_wrap_nodes(wasched_policy_cluster_borrow_nodes_t raw);
ws_verdicts *ws_wrap_verdicts(wasched_policy_predicate_types_borrow_verdicts_t raw, ws_nodes *batch);
void ws_send_verdicts(ws_verdicts *verdicts);
ws_error ws_read_arguments(void);
WS_API void ws_describe_policy(ws_description description);
// Both texts, in new memory.
WS_API const char *ws_join(const char *start, const char *end);
// A text that is equal for sets that were built alike, so that one which a rule builds in each run is counted once.
WS_API const char *ws_key_of(ws_pods *pods);

typedef wasched_policy_cluster_borrow_partition_t ws_partition;

// To run a rule: `for (ws_part part = ws_first_part(nodes); ws_begin_part(part); part.number++)`.
WS_API ws_part ws_first_part(ws_nodes *nodes);
// Makes this the part that may be read, or returns false if the last has been decided.
WS_API bool ws_begin_part(ws_part part);
// NULL if the nodes are few. A part's number is then its row.
WS_API const ws_partition *ws_partition_of(ws_part part);

#endif
