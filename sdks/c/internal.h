// What the SDK's own files share. Include it first.

#ifndef WASCHED_INTERNAL_H
#define WASCHED_INTERNAL_H

// The policy may leave any hook undefined.
#define WS_HOOK(name) __attribute__((weak))
#include "wasched.h"

// Zeroed memory. It never returns NULL.
void *ws_allocate(size_t count, size_t size);
ws_nodes *ws_wrap_nodes(wasched_policy_cluster_borrow_nodes_t raw);
ws_verdicts *ws_wrap_verdicts(wasched_policy_predicate_types_borrow_verdicts_t raw, ws_nodes *batch);
void ws_send_verdicts(const ws_verdicts *verdicts);
ws_error ws_read_arguments(void);

#endif
