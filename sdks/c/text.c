// Memory, strings, and the calls that need nothing else.

#include "internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *ws_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  ws_require(memory, "out of memory");
  return memory;
}

const char *ws_format(const char *format, ...) {
  va_list values;
  va_start(values, format);
  int length = vsnprintf(NULL, 0, format, values);
  va_end(values);
  size_t size = length < 0 ? 1 : (size_t)length + 1;
  char *text = ws_allocate(size, 1);
  va_start(values, format);
  (void)vsnprintf(text, size, format, values);
  va_end(values);
  return text;
}

contract_string_t ws_string(const char *text) { return (contract_string_t){(uint8_t *)text, strlen(text)}; }

const char *ws_text(contract_string_t string) {
  char *text = ws_allocate(string.len + 1, 1);
  memcpy(text, string.ptr, string.len);
  return text;
}

WS_API const char *ws_join(const char *start, const char *end) {
  size_t size = strlen(start) + strlen(end) + 1;
  char *text = ws_allocate(size, 1);
  strlcpy(text, start, size);
  strlcat(text, end, size);
  return text;
}

WS_API ws_bytes ws_derived(const char *key) {
  contract_string_t raw_key = ws_string(key);
  contract_list_u8_t value;
  wasched_policy_context_derived(&raw_key, &value);
  return (ws_bytes){ws_text((contract_string_t){value.ptr, value.len}), value.len};
}

WS_API uint32_t ws_kubernetes_minor_version(void) { return wasched_policy_context_kubernetes_minor_version(); }

void ws_rows_are_independent(void) { wasched_policy_context_rows_are_independent(); }

void ws_log(const char *message) {
  contract_string_t line = ws_string(message);
  wasched_policy_context_log(&line);
}
