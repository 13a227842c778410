// The policy's description, with the JSON Schema of its arguments.

#include "internal.h"

#include <stdio.h>
#include <string.h>

// For a policy that gives none.
__attribute__((weak)) const ws_about policy_about = {0};

static void say(ws_description description, const char *text, void method(ws_description, contract_string_t *)) {
  contract_string_t raw_text = ws_string(text);
  method(description, &raw_text);
}

WS_API void ws_needs_kind(ws_description description, const char *kind) {
  say(description, kind, wasched_policy_describer_types_method_description_needs_kind);
}

WS_API void ws_needs_node_field(ws_description description, const char *pointer) {
  say(description, pointer, wasched_policy_describer_types_method_description_needs_node_field);
}

WS_API void ws_needs_published(ws_description description, const char *key) {
  say(description, key, wasched_policy_describer_types_method_description_needs_published);
}

WS_API void ws_accounts_for(ws_description description, const char *resource) {
  say(description, resource, wasched_policy_describer_types_method_description_accounts_for);
}

WS_API void ws_omit_hook(ws_description description, const char *hook) {
  say(description, hook, wasched_policy_describer_types_method_description_omit_hook);
}

// Returns what stands between the quotes of a JSON string.
static const char *escaped(const char *text) {
  const size_t escape_size = sizeof "\\u0000";
  char *json = ws_allocate(strlen(text) + 1, escape_size);
  for (char *out = json; *text; text++) {
    if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') {
      out += snprintf(out, escape_size, "\\u%04x", *text);
    } else {
      *out++ = *text;
    }
  }
  return json;
}

static const char *with_item(const char *list, const char *item) {
  return *list ? ws_format("%s,%s", list, item) : item;
}

static const char *property_of(const ws_argument *argument) {
  const char *keywords = "";
  if (argument->text) {
    keywords = "\"type\":\"string\"";
  } else if (argument->flag) {
    keywords = "\"type\":\"boolean\"";
  } else if (argument->number) {
    keywords = "\"type\":\"integer\"";
  }
  if (argument->description) {
    keywords = with_item(keywords, ws_format("\"description\":\"%s\"", escaped(argument->description)));
  }
  return ws_format("\"%s\":{%s}", escaped(argument->name), keywords);
}

static const char *schema_of(const ws_argument *arguments) {
  const char *properties = "";
  const char *required = "";
  for (const ws_argument *argument = arguments; argument->name; argument++) {
    properties = with_item(properties, property_of(argument));
    if (!argument->optional) {
      required = with_item(required, ws_format("\"%s\"", escaped(argument->name)));
    }
  }
  return ws_format("{\"type\":\"object\",\"properties\":{%s},\"required\":[%s],\"additionalProperties\":false}",
                   properties, required);
}

WS_API void ws_describe_policy(ws_description description) {
  if (policy_about.name) {
    say(description, policy_about.name, wasched_policy_describer_types_method_description_name);
  }
  if (policy_about.version) {
    say(description, policy_about.version, wasched_policy_describer_types_method_description_version);
  }
  for (const char *const *kind = policy_about.kinds; kind && *kind; kind++) {
    ws_needs_kind(description, *kind);
  }
  say(description, schema_of(policy_arguments), wasched_policy_describer_types_method_description_arguments);
  // The host and `validate` report arguments that do not fit.
  if (policy_describe && !ws_read_arguments()) {
    policy_describe(description);
  }
}
