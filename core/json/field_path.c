#include "core/json/field_path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void spell(const FieldPath *path, char *text, size_t size) {
    if (!path)
        return;
    spell(path->parent, text, size);
    size_t used = strlen(text);
    if (path->key)
        snprintf(text + used, size - used, "%s%s", used ? "." : "", path->key);
    else
        snprintf(text + used, size - used, "[%zu]", path->index);
}

void field_error(Run *run, const FieldPath *path, const char *code, const char *format, ...) {
    char param[sizeof run->error.param] = "", rest[sizeof run->error.message];
    spell(path, param, sizeof param);
    va_list args;
    va_start(args, format);
    vsnprintf(rest, sizeof rest, format, args);
    va_end(args);
    run_invalid(run, code, param, "`%s` %s", param, rest);
}

void field_error_value(Run *run, const FieldPath *path, const char *code, const json_t *value,
                       const char *expected) {
    char found[96];
    if (json_is_number(value))
        snprintf(found, sizeof found, "%.15g", json_number_value(value));
    else if (json_is_string(value))
        snprintf(found, sizeof found, "the string \"%.60s\"", json_string_value(value));
    else
        snprintf(found, sizeof found, "%s",
                 json_is_object(value)    ? "an object"
                 : json_is_array(value)   ? json_array_size(value) ? "a list" : "an empty list"
                 : json_is_boolean(value) ? json_is_true(value) ? "true" : "false"
                                          : "null");
    field_error(run, path, code, "is %s, but must be %s.", found, expected);
}
