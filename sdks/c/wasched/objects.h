// One object of any kind. Texts are NULL where absent.
//
//     const char *currency = ws_object_data(ws_get_object("ConfigMap", "ops", "prices"), "currency");

#ifndef WASCHED_OBJECTS_H
#define WASCHED_OBJECTS_H

#include "../wasched.h"

// A ConfigMap, a class, a custom resource or any other one object. If it does not exist, all its fields are absent.
typedef struct {
  // The contract's `objects`, with one row.
  wasched_policy_cluster_borrow_objects_t raw;
} ws_object;

// `kind` carries its API group, as in "StorageClass.storage.k8s.io". The namespace is "" for a kind that has none.
WS_API ws_object ws_get_object(const char *kind, const char *namespace_name, const char *name);
// Whether there is such an object.
WS_API bool ws_object_exists(ws_object object);
// Any field, by JSON Pointer: a string as itself, other values as JSON.
WS_API const char *ws_object_field(ws_object object, const char *pointer);
// Any field as JSON, so a string keeps its quotes.
WS_API const char *ws_object_json(ws_object object, const char *pointer);
// Stores a field that is a quantity, rounded up. Returns false if it is absent or not a quantity.
WS_API bool ws_object_quantity(ws_object object, const char *pointer, int64_t *amount);

// A label, an annotation, or one key of a ConfigMap. A `key` of NULL is absent, so it may come from another read.
WS_API const char *ws_object_label(ws_object object, const char *key);
WS_API const char *ws_object_annotation(ws_object object, const char *key);
WS_API const char *ws_object_data(ws_object object, const char *key);

// Stores a quantity such as "1.5Gi", multiplied by 10 to the power of `scale` and rounded up. Returns false if the text
// is NULL or not a quantity.
WS_API bool ws_parse_quantity(const char *text, uint8_t scale, int64_t *amount);
// Makes one segment of a JSON Pointer from a key that may hold `/` or `~`.
WS_API const char *ws_escape_key(const char *key);

#endif
