// Reads the policy's arguments into its variables. The host gives a well-formed JSON object, so nothing here checks
// syntax.

#include "internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

// Returns the end of the value that starts at `at`.
static const char *end_of_value(const char *at) {
  if (!strchr("\"[{", *at)) {
    return at + strcspn(at, ",}" BLANKS);
  }
  int depth = 0;
  do {
    if (*at == '"') {
      for (at++; *at != '"'; at++) {
        at += *at == '\\';
      }
    }
    depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    at++;
  } while (depth > 0);
  return at;
}

static uint32_t hex_at(const char *at) {
  const char digits[] = {at[0], at[1], at[2], at[3], '\0'};
  return (uint32_t)strtoul(digits, NULL, 16);
}

static char *put_utf8(char *out, uint32_t code) {
  static const uint8_t first_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (char)(first_bits[more] | code >> (6 * more));
  while (more-- > 0) {
    *out++ = (char)(0x80 | ((code >> (6 * more)) & 0x3f));
  }
  return out;
}

// Returns the text of the string from `at` to `end`, or NULL if C cannot hold it, since it has a zero inside.
static const char *unquote(const char *at, const char *end) {
  static const char escapes[] = "bfnrt";
  char *text = ws_allocate((size_t)(end - at), 1);
  char *out = text;
  for (at++; at < end - 1; at++) {
    if (*at != '\\') {
      *out++ = *at;
    } else if (*++at != 'u') {
      const char *escape = strchr(escapes, *at);
      *out++ = *(escape ? &"\b\f\n\r\t"[escape - escapes] : at);
    } else {
      uint32_t code = hex_at(at + 1);
      at += 4;
      if (code >= 0xd800 && code < 0xdc00 && at[1] == '\\' && at[2] == 'u') {
        code = 0x10000 + ((code - 0xd800) << 10) + (hex_at(at + 3) & 0x3ff);
        at += 6;
      }
      if (code == 0) {
        return NULL;
      }
      out = put_utf8(out, code);
    }
  }
  return text;
}

static ws_error store(const ws_argument *argument, const char *at, const char *end) {
  const char *wanted = NULL;
  if (argument->text) {
    *argument->text = *at == '"' ? unquote(at, end) : NULL;
    wanted = *argument->text ? NULL : "a string";
  } else if (argument->flag) {
    *argument->flag = *at == 't';
    wanted = *at == 't' || *at == 'f' ? NULL : "true or false";
  } else if (argument->number) {
    char *rest = NULL;
    errno = 0;
    *argument->number = strtoll(at, &rest, 10);
    wanted = rest == end && errno == 0 ? NULL : "a whole number";
  } else if (argument->json) {
    *argument->json = ws_text((contract_string_t){(uint8_t *)at, (size_t)(end - at)});
  }
  return wanted ? ws_format("argument `%s` must be %s", argument->name, wanted) : NULL;
}

ws_error ws_read_arguments(void) {
  const ws_argument *known = policy_arguments;
  size_t count = 0;
  while (known[count].name) {
    count++;
  }
  bool *given = ws_allocate(count, sizeof *given);

  contract_string_t json;
  wasched_policy_context_args(&json);
  const char *at = strchr(ws_text(json), '"');
  while (at) {
    const char *end = end_of_value(at);
    const char *name = unquote(at, end);
    size_t index = 0;
    while (index < count && !(name && strcmp(known[index].name, name) == 0)) {
      index++;
    }
    if (index == count) {
      return ws_format("unknown argument `%.*s`", (int)(end - at) - 2, at + 1);
    }
    at = end + strspn(end, ":" BLANKS);
    end = end_of_value(at);
    ws_error error = store(&known[index], at, end);
    if (error) {
      return error;
    }
    given[index] = true;
    at = strchr(end, '"');
  }

  for (size_t index = 0; index < count; index++) {
    if (!given[index] && !known[index].optional) {
      return ws_format("missing argument `%s`", known[index].name);
    }
  }
  return NULL;
}
