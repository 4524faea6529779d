#include "core/io/pickle.h"

#include "core/base/size.h"

typedef enum {
    UNKNOWN,
    DROP,   /* does nothing with its operands */
    MAKE,   /* pushes a value of the row's kind, whose items are the operands */
    EXTEND, /* appends them to the list or dict below them */
    MARK,
    PUT, /* copies the top of the stack to the memo */
    GET,
    GLOBAL, /* pushes the name in the next two lines */
    STACK_GLOBAL,
    CALL,
    REFER,
    STOP,
} Action;

enum { TO_MARK = -1 };

typedef struct {
    Action action;
    int n_operands; /* that it pops, or TO_MARK */
    PickleKind kind;
    size_t width;   /* of the number that follows the opcode */
    bool is_length; /* that number counts further bytes */
} Opcode;

/* All that Python's pickler writes from protocol 2 on, by their names in its pickletools. */
static const Opcode OPCODES[256] = {
    [0x80] = {DROP, .width = 1},                              /* PROTO */
    [0x95] = {DROP, .width = 8},                              /* FRAME */
    ['0'] = {DROP, 1},                                        /* POP */
    ['1'] = {DROP, TO_MARK},                                  /* POP_MARK */
    ['b'] = {DROP, 1},                                        /* BUILD: an object's attributes */
    ['N'] = {MAKE, 0, PICKLE_NONE},                           /* NONE */
    [0x88] = {MAKE},                                          /* NEWTRUE */
    [0x89] = {MAKE},                                          /* NEWFALSE */
    ['G'] = {MAKE, .width = 8},                               /* BINFLOAT */
    ['K'] = {MAKE, 0, PICKLE_INTEGER, 1},                     /* BININT1 */
    ['M'] = {MAKE, 0, PICKLE_INTEGER, 2},                     /* BININT2 */
    ['J'] = {MAKE, 0, PICKLE_INTEGER, 4},                     /* BININT */
    [0x8A] = {MAKE, 0, PICKLE_INTEGER, 1, .is_length = true}, /* LONG1 */
    [0x8B] = {MAKE, 0, PICKLE_INTEGER, 4, .is_length = true}, /* LONG4 */
    [0x8C] = {MAKE, 0, PICKLE_STRING, 1, .is_length = true},  /* SHORT_BINUNICODE */
    ['X'] = {MAKE, 0, PICKLE_STRING, 4, .is_length = true},   /* BINUNICODE */
    [0x8D] = {MAKE, 0, PICKLE_STRING, 8, .is_length = true},  /* BINUNICODE8 */
    ['U'] = {MAKE, 0, PICKLE_STRING, 1, .is_length = true},   /* SHORT_BINSTRING, of Python 2 */
    ['T'] = {MAKE, 0, PICKLE_STRING, 4, .is_length = true},   /* BINSTRING */
    ['C'] = {MAKE, .width = 1, .is_length = true},            /* SHORT_BINBYTES */
    ['B'] = {MAKE, .width = 4, .is_length = true},            /* BINBYTES */
    [0x8E] = {MAKE, .width = 8, .is_length = true},           /* BINBYTES8 */
    [0x96] = {MAKE, .width = 8, .is_length = true},           /* BYTEARRAY8 */
    [')'] = {MAKE, 0, PICKLE_LIST},                           /* EMPTY_TUPLE */
    [0x85] = {MAKE, 1, PICKLE_LIST},                          /* TUPLE1 */
    [0x86] = {MAKE, 2, PICKLE_LIST},                          /* TUPLE2 */
    [0x87] = {MAKE, 3, PICKLE_LIST},                          /* TUPLE3 */
    ['t'] = {MAKE, TO_MARK, PICKLE_LIST},                     /* TUPLE */
    [']'] = {MAKE, 0, PICKLE_LIST},                           /* EMPTY_LIST */
    ['}'] = {MAKE, 0, PICKLE_DICT},                           /* EMPTY_DICT */
    [0x8F] = {MAKE},                                          /* EMPTY_SET */
    [0x91] = {MAKE, TO_MARK},                                 /* FROZENSET */
    [0x90] = {DROP, TO_MARK},                                 /* ADDITEMS, to a set */
    ['a'] = {EXTEND, 1, PICKLE_LIST},                         /* APPEND */
    ['e'] = {EXTEND, TO_MARK, PICKLE_LIST},                   /* APPENDS */
    ['s'] = {EXTEND, 2, PICKLE_DICT},                         /* SETITEM */
    ['u'] = {EXTEND, TO_MARK, PICKLE_DICT},                   /* SETITEMS */
    ['('] = {MARK},                                           /* MARK */
    ['q'] = {PUT, .width = 1},                                /* BINPUT */
    ['r'] = {PUT, .width = 4},                                /* LONG_BINPUT */
    [0x94] = {PUT},                                           /* MEMOIZE, at the next index */
    ['h'] = {GET, .width = 1},                                /* BINGET */
    ['j'] = {GET, .width = 4},                                /* LONG_BINGET */
    ['c'] = {GLOBAL},                                         /* GLOBAL */
    [0x93] = {STACK_GLOBAL, 2},                               /* STACK_GLOBAL */
    ['R'] = {CALL, 2},                                        /* REDUCE */
    [0x81] = {CALL, 2},                                       /* NEWOBJ */
    [0x92] = {CALL, 3},                                       /* NEWOBJ_EX */
    ['Q'] = {REFER, 1},                                       /* BINPERSID */
    ['.'] = {STOP, 1},                                        /* STOP */
};

typedef struct {
    Arena *arena;
    Text *bytes; /* that are still to read */
    PickleValue *stack, *memo, *references;
    PickleValue *mark; /* what stands on the stack for a mark */
} Machine;

typedef struct {
    Opcode opcode;
    uint64_t number;
    Text bytes;           /* that the number counts */
    PickleValue operands; /* popped, but in the stack's memory: valid until the next push */
} Instruction;

const PickleValue *pickle_item(const PickleValue *value, size_t index) {
    static const PickleValue MISSING;
    return index < value->n_items ? value->items[index] : &MISSING;
}

bool pickle_names(const PickleValue *value, const char *module, const char *name) {
    return (value->kind == PICKLE_NAME || value->kind == PICKLE_CALL) &&
           text_equals(value->module, text_of(module)) && text_equals(value->text, text_of(name));
}

static bool append(Arena *arena, PickleValue *list, PickleValue *item) {
    if (list->n_items >= list->capacity) {
        size_t capacity = size_max(2 * list->n_items, 4);
        PickleValue **items = ARENA_NEW(arena, PickleValue *, capacity);
        if (!items)
            return false;
        for (size_t i = 0; i < list->n_items; i++)
            items[i] = list->items[i];
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->n_items++] = item;
    return item != NULL;
}

static bool extend(Arena *arena, PickleValue *list, const PickleValue *more) {
    bool ok = list->kind != PICKLE_DICT || more->n_items % 2 == 0;
    for (size_t i = 0; ok && i < more->n_items; i++)
        ok = append(arena, list, more->items[i]);
    return ok;
}

static PickleValue *top(const Machine *machine) {
    return machine->stack->n_items ? machine->stack->items[machine->stack->n_items - 1] : NULL;
}

static bool push(Machine *machine, PickleValue value) {
    return append(machine->arena, machine->stack, arena_copy(machine->arena, &value, sizeof value));
}

/* `operands` starts empty. */
static bool pop(Machine *machine, int n_operands, PickleValue *operands) {
    PickleValue *stack = machine->stack;
    size_t end = stack->n_items, start = end;
    if (n_operands == TO_MARK) {
        while (start > 0 && stack->items[start - 1] != machine->mark)
            start--;
        if (start == 0)
            return false;
        stack->n_items = start - 1;
    } else {
        if (end < (size_t)n_operands)
            return false;
        stack->n_items = start = end - (size_t)n_operands;
    }
    if (start < end)
        *operands = (PickleValue){.items = stack->items + start, .n_items = end - start};
    return true;
}

static bool take(Text *bytes, uint64_t size, Text *taken) {
    if (size > bytes->size)
        return false;
    *taken = text_slice(*bytes, 0, size);
    *bytes = text_slice(*bytes, size, bytes->size);
    return true;
}

static bool take_line(Text *bytes, Text *line) {
    const char *end = memchr(bytes->data, '\n', bytes->size);
    return end && take(bytes, (size_t)(end - bytes->data), line) && take(bytes, 1, &(Text){0});
}

static bool fetch(Machine *machine, Instruction *next) {
    Text code, number;
    if (!take(machine->bytes, 1, &code))
        return false;
    *next = (Instruction){.opcode = OPCODES[(uint8_t)*code.data]};
    if (!take(machine->bytes, next->opcode.width, &number))
        return false;
    memcpy(&next->number, number.data, number.size);
    return take(machine->bytes, next->opcode.is_length ? next->number : 0, &next->bytes) &&
           pop(machine, next->opcode.n_operands, &next->operands);
}

static bool make(Machine *machine, const Instruction *next) {
    PickleValue value = {.kind = next->opcode.kind, .text = next->bytes};
    Text digits = next->bytes; /* of a long integer, in two's complement */
    if (value.kind == PICKLE_INTEGER && digits.size > sizeof value.integer) {
        value.kind = PICKLE_OTHER;
    } else if (value.kind == PICKLE_INTEGER && digits.size > 0) {
        value.integer = digits.data[digits.size - 1] & 0x80 ? -1 : 0;
        memcpy(&value.integer, digits.data, digits.size);
    } else {
        value.integer = (int32_t)next->number;
    }
    return extend(machine->arena, &value, &next->operands) && push(machine, value);
}

/* Python numbers the memo's entries from 0, and Python 2's cPickle from 1. */
static bool put(Machine *machine, size_t index) {
    PickleValue *memo = machine->memo;
    if (!top(machine) || index > memo->n_items + 1)
        return false;
    while (memo->n_items <= index)
        if (!append(machine->arena, memo, top(machine)))
            return false;
    memo->items[index] = top(machine);
    return true;
}

static bool call(Machine *machine, const PickleValue *callee, const PickleValue *arguments) {
    if (!pickle_names(callee, "collections", "OrderedDict"))
        return push(machine,
                    (PickleValue){.kind = callee->kind == PICKLE_NAME ? PICKLE_CALL : PICKLE_OTHER,
                                  .module = callee->module,
                                  .text = callee->text,
                                  .items = arguments->items,
                                  .n_items = arguments->n_items});
    /* Python 2 passes it a list of pairs. Python 3 fills it afterwards. */
    PickleValue dict = {.kind = PICKLE_DICT};
    const PickleValue *pairs = pickle_item(arguments, 0);
    for (size_t i = 0; i < pairs->n_items; i++)
        if (pairs->items[i]->n_items != 2 || !extend(machine->arena, &dict, pairs->items[i]))
            return false;
    return push(machine, dict);
}

static bool execute(Machine *machine, const Instruction *next) {
    const PickleValue *first = pickle_item(&next->operands, 0),
                      *second = pickle_item(&next->operands, 1);
    PickleValue name = {.kind = PICKLE_NAME, .module = first->text, .text = second->text};
    switch (next->opcode.action) {
    case DROP:
        return true;
    case MAKE:
        return make(machine, next);
    case EXTEND: /* an object of an unknown class may take items too */
        return top(machine) && (top(machine)->kind != next->opcode.kind ||
                                extend(machine->arena, top(machine), &next->operands));
    case MARK:
        return append(machine->arena, machine->stack, machine->mark);
    case PUT:
        return put(machine, next->opcode.width ? next->number : machine->memo->n_items);
    case GET:
        return next->number < machine->memo->n_items &&
               append(machine->arena, machine->stack, machine->memo->items[next->number]);
    case GLOBAL:
        return take_line(machine->bytes, &name.module) && take_line(machine->bytes, &name.text) &&
               push(machine, name);
    case STACK_GLOBAL:
        return first->kind == PICKLE_STRING && second->kind == PICKLE_STRING && push(machine, name);
    case CALL:
        return call(machine, first, second);
    case REFER:
        return push(machine, (PickleValue){.kind = PICKLE_REFERENCE,
                                           .items = first->items,
                                           .n_items = first->n_items}) &&
               append(machine->arena, machine->references, top(machine));
    default:
        return false;
    }
}

const PickleValue *pickle_read(Arena *arena, Text *bytes, PickleValue *references) {
    Machine machine = {.arena = arena,
                       .bytes = bytes,
                       .references = references,
                       .stack = ARENA_NEW(arena, PickleValue, 1),
                       .memo = ARENA_NEW(arena, PickleValue, 1),
                       .mark = ARENA_NEW(arena, PickleValue, 1)};
    for (Instruction next; machine.mark && fetch(&machine, &next);) {
        if (next.opcode.action == STOP)
            return pickle_item(&next.operands, 0);
        if (!execute(&machine, &next))
            break;
    }
    return NULL;
}
