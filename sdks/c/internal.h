// What the SDK's own files share. Include it first.

#ifndef WASCHED_INTERNAL_H
#define WASCHED_INTERNAL_H

// The policy may leave any hook undefined.
#define WS_HOOK(name) __attribute__((weak))
#include "wasched.h"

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
void ws_send_verdicts(const ws_verdicts *verdicts);
ws_error ws_read_arguments(void);

#endif
