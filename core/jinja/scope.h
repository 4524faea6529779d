/*
 * Variables. The template, each turn of a loop and each call of a macro has a scope. Assigning
 * always goes to the innermost, so only a namespace carries a value out of a loop.
 */
#pragma once

#include "core/jinja/syntax/tree.h"

typedef struct Binding Binding;
typedef struct Macro Macro;

/* Lives on the stack, from scope_open to scope_close. */
typedef struct Scope {
    Render *render;
    const struct Scope *outer; /* where it was written, not where it was called from */
    const Mention *mentions;
    Value variables; /* that the caller gave */
    Binding *bindings;
    Macro *macros; /* defined here */
    ArenaMark mark;
} Scope;

struct Macro {
    const Node *node;
    const Scope *scope; /* NULL once that has closed */
    Macro *next;
};

/* `block` may be NULL. */
Scope scope_open(const Scope *outer, const Node *block);
void scope_close(Scope *scope);

Value scope_look_up(const Scope *scope, Text name);
void scope_bind(Scope *scope, Text name, Value value);

/* To a name, a tuple of targets, or a namespace's attribute. */
void scope_assign(Scope *scope, const Node *target, Value value);
void scope_define_macro(Scope *scope, const Node *node);
