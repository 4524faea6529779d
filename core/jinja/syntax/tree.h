/* A parsed template. Each kind of node shows, in its source, which members it uses. */
#pragma once

#include "core/jinja/values/value.h"

typedef enum {
    NODE_CONSTANT,  /* value */
    NODE_NAME,      /* name */
    NODE_LIST,      /* [items] */
    NODE_TUPLE,     /* (items) */
    NODE_DICT,      /* {items}, each an entry */
    NODE_ENTRY,     /*   operand: subject */
    NODE_NOT,       /* not subject */
    NODE_NEGATE,    /* -subject */
    NODE_BINARY,    /* subject operation operand */
    NODE_COMPARE,   /* subject items, as in a < b < c, each a link */
    NODE_LINK,      /*   operation operand */
    NODE_CHOICE,    /* subject if test else otherwise */
    NODE_ATTRIBUTE, /* subject.name */
    NODE_ITEM,      /* subject[operand] */
    NODE_SLICE,     /* subject[items], of which there are three */
    NODE_CALL,      /* subject(items) */
    NODE_FILTER,    /* subject | name(items) */
    NODE_TEST,      /* subject is name(items) */
    NODE_KEYWORD,   /*   name=subject, among arguments and parameters */
    NODE_UNPACK,    /*   operation subject, among arguments: * for a list, or ** for a dict */
    NODE_BLOCK,     /* items: statements with a scope. As an expression, what they write. */

    NODE_OUTPUT, /* {{ subject }}, or text */
    NODE_IF,     /* {% if test %} items {% else %} otherwise, both without a scope */
    NODE_FOR,    /* {% for target in subject if test %} body {% else %} otherwise */
    NODE_SET,    /* {% set target = subject %} */
    NODE_MACRO,  /* {% macro name(items) %} body */
    NODE_BREAK,
    NODE_CONTINUE,
} NodeKind;

/* A variable's appearance in a block, outside the blocks within it. See scope_look_up. */
typedef struct Mention {
    Text name;
    bool is_assigned; /* and not under an `if` */
    struct Mention *next;
} Mention;

typedef struct Node Node;
struct Node {
    NodeKind kind;
    unsigned line;
    Operator operation;
    Text name;
    Value value;
    Node *subject, *operand, *test, *otherwise, *target, *body;
    Node *items, *next; /* the first of a list, and the next in the list that this is in */
    Mention *mentions;  /* of a block, in order */
};
