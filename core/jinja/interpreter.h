/* What statements, expressions and loops need of each other. */
#pragma once

#include "core/jinja/builtins/builtin.h"
#include "core/jinja/scope.h"

/* How a statement ended. */
typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } Flow;

/* evaluate.c */

Value evaluate(const Scope *scope, const Node *node);

/* execute.c */

Flow execute(Scope *scope, const Node *statements, Draft *out);

/* What a block writes, in a scope of its own. */
String execute_block(const Scope *outer, const Node *block);
Value execute_macro(Render *render, const Macro *macro, const Arguments *arguments);

/* loop.c */

void execute_for(const Scope *scope, const Node *node, Draft *out);
Value loop_attribute(Render *render, struct Loop *loop, Text name);
