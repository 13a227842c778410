// What a policy says of itself. Both `policy_about` and `policy_describe` are optional, and the schema of the arguments
// is made from `policy_arguments` in any case.

#ifndef WASCHED_DESCRIBE_H
#define WASCHED_DESCRIBE_H

#include "../wasched.h"

// What holds under any arguments. Each field may be NULL.
typedef struct {
  const char *name;
  const char *version;
  // The kinds that the policy reads, as in `(const char *[]){"ConfigMap", NULL}`. A policy that is not granted one is
  // refused when it is loaded.
  const char *const *kinds;
} ws_about;

extern const ws_about policy_about WS_SYMBOL(policy_about);

// Collects what `policy_describe` says.
typedef wasched_policy_describer_types_borrow_description_t ws_description;

// Says what depends on the arguments. Called when the policy is loaded, before `policy_validate`, unless the arguments
// do not fit `policy_arguments`.
WS_HOOK("policy_describe") void policy_describe(ws_description description) WS_SYMBOL(policy_describe);

// The policy is refused at load unless it is granted this kind.
WS_API void ws_needs_kind(ws_description description, const char *kind);
// The policy is refused at load unless it may read this field of nodes.
WS_API void ws_needs_node_field(ws_description description, const char *pointer);
// The policy reads `ws_published` with this key. A tenant's policy is refused for it.
WS_API void ws_needs_published(ws_description description, const char *key);
// The policy's filter decides whether there is enough of this extended resource, so nodes need not offer it.
WS_API void ws_accounts_for(ws_description description, const char *resource);
// Under these arguments the host is not to call "filter", "score", "reserve", "assign" or "propose".
WS_API void ws_omit_hook(ws_description description, const char *hook);

#endif
