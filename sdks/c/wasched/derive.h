// Doing once what is the same for every pod, such as parsing.

#ifndef WASCHED_DERIVE_H
#define WASCHED_DERIVE_H

#include "../wasched.h"

// A derived value. It is copied from one instance to another, so it must hold no pointers.
typedef struct {
  const void *ptr;
  size_t len;
} ws_bytes;

// Computes the value for `key`, which starts empty. It has no pod, and may read `ws_all_nodes` and objects. The bytes
// must outlive the hook, so they cannot be on its stack.
WS_HOOK("policy_derive") ws_error policy_derive(const char *key, ws_bytes *value) WS_SYMBOL(policy_derive);

// What `policy_derive` gives for `key`. The host keeps the value for later calls, for as long as what the hook read is
// unchanged. The bytes are aligned for any type and followed by a zero, so they can be read as a struct or a string.
WS_API ws_bytes ws_derived(const char *key);

#endif
