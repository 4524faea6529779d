#include "core/io/stored.h"

#include <stdarg.h>
#include <stdio.h>

void stored_record_damage(Error *error, const char *file, const char *format, ...) {
    char fault[400];
    va_list args;
    va_start(args, format);
    vsnprintf(fault, sizeof fault, format, args);
    va_end(args);
    error_record(error, ERROR_INVALID, "invalid_checkpoint", NULL,
                 "%s: %s. Download it again, or save the model anew.", file, fault);
}
