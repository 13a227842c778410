// One object, as the only row of the contract's `objects`.

#include "internal.h"

#include <string.h>

typedef void fetch_texts(wasched_policy_cluster_borrow_objects_t, contract_string_t *,
                         wasched_policy_cluster_text_column_t *);

WS_API ws_object ws_get_object(const char *kind, const char *namespace_name, const char *name) {
  ws_require(kind && namespace_name && name, "ws_get_object needs a kind, a namespace or \"\", and a name");
  contract_string_t raw_kind = ws_string(kind);
  wasched_policy_cluster_object_name_t raw_name = {ws_string(namespace_name), ws_string(name)};
  wasched_policy_cluster_own_objects_t row =
      wasched_policy_cluster_static_objects_get(&raw_kind, &(wasched_policy_cluster_list_object_name_t){&raw_name, 1});
  return (ws_object){wasched_policy_cluster_borrow_objects(row)};
}

WS_API bool ws_object_exists(ws_object object) {
  contract_list_bool_t exists;
  wasched_policy_cluster_method_objects_exists(object.raw, &exists);
  return exists.ptr[0];
}

static const char *text_of(ws_object object, const char *pointer, fetch_texts *fetch) {
  contract_string_t raw_pointer = ws_string(pointer);
  wasched_policy_cluster_text_column_t column;
  fetch(object.raw, &raw_pointer, &column);
  return column.values.ptr[0].is_some ? ws_text(column.values.ptr[0].val) : NULL;
}

WS_API const char *ws_object_field(ws_object object, const char *pointer) {
  return text_of(object, pointer, wasched_policy_cluster_method_objects_text);
}

WS_API const char *ws_object_json(ws_object object, const char *pointer) {
  return text_of(object, pointer, wasched_policy_cluster_method_objects_field_json);
}

WS_API bool ws_object_quantity(ws_object object, const char *pointer, int64_t *amount) {
  contract_string_t raw_pointer = ws_string(pointer);
  contract_list_option_s64_t column;
  wasched_policy_cluster_method_objects_quantity(object.raw, &raw_pointer, &column);
  if (column.ptr[0].is_some) {
    *amount = column.ptr[0].val;
  }
  return column.ptr[0].is_some;
}

static const char *member_of(ws_object object, const char *map, const char *key) {
  return key ? ws_object_field(object, ws_join(map, ws_escape_key(key))) : NULL;
}

WS_API const char *ws_object_label(ws_object object, const char *key) {
  return member_of(object, "/metadata/labels/", key);
}

WS_API const char *ws_object_annotation(ws_object object, const char *key) {
  return member_of(object, "/metadata/annotations/", key);
}

WS_API const char *ws_object_data(ws_object object, const char *key) { return member_of(object, "/data/", key); }

WS_API bool ws_parse_quantity(const char *text, uint8_t scale, int64_t *amount) {
  if (!text) {
    return false;
  }
  contract_string_t raw_text = ws_string(text);
  int64_t parsed = 0;
  bool is_quantity = wasched_policy_context_parse_quantity(&raw_text, scale, &parsed);
  if (is_quantity) {
    *amount = parsed;
  }
  return is_quantity;
}

WS_API const char *ws_escape_key(const char *key) {
  char *segment = ws_allocate((2 * strlen(key)) + 1, 1);
  for (char *out = segment; *key; key++) {
    if (*key == '~' || *key == '/') {
      *out++ = '~';
      *out++ = *key == '~' ? '0' : '1';
    } else {
      *out++ = *key;
    }
  }
  return segment;
}
