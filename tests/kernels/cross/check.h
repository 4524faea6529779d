/* As much of Check as the kernels' tests use. stand_ins.c says why. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name;
    void (*fn)(int row);
    const char *file;
    int line;
} TTest;

_Noreturn void ck_abort_msg(const char *format, ...) __attribute__((format(printf, 1, 2)));
