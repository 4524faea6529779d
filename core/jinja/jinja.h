/*
 * The part of Jinja that chat templates use, set up as transformers sets it up: the immutable
 * sandbox, `trim_blocks`, `lstrip_blocks`, loop controls, and its own `tojson` and globals.
 *
 *   syntax/     source to tokens to a tree
 *   values/     Python's values: strings, operators, subscripts, printing
 *   builtins/   filters, tests, methods and globals, each a table
 *   execute.c   runs statements, with evaluate.c for expressions and scope.c for variables
 *
 * A template gives Jinja's very text, or an error with its line: what is not implemented is never
 * approximated. It is also a program that nobody has checked, so render.h bounds what it may spend.
 */
#pragma once

#include "core/jinja/values/value.h"

typedef struct Node JinjaTemplate;

/* The tree lives in `arena`, and never changes, so threads share it. NULL on failure. */
const JinjaTemplate *jinja_parse(Run *run, Arena *arena, Text source);

/* `variables` is a dict. The result lasts until render_finish. */
String jinja_render(Render *render, const JinjaTemplate *template, Value variables);
