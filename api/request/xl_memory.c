#include "api/request/xl_memory.h"

#define IN(member) offsetof(SentXlMemory, member)

enum { LONGEST = 1 << 24 };

static const Field SENT_FIELDS[] = {
    {"states", FIELD_TENSOR, IN(states),
     "(L,B,M,D): each layer's input at the M positions before this request.", .is_required = true},
    {"lengths", FIELD_INTEGERS, IN(lengths),
     "(B): how many of a row's M states, the last ones, are in use; all unless given.",
     .max = FIELD_LARGE},
    {"positions", FIELD_INTEGERS, IN(positions),
     "(B): the position of each row's next token. Segments begin at multiples of their length.",
     .max = 0x1p52, .is_required = true},
    {0},
};

const Field XL_MEMORY_FIELDS[] = {
    {"memory", FIELD_OBJECT, offsetof(XlMemoryRequest, sent),
     "For a model with `xl` positions: the `memory` that /v1/forward returned, to go on from.",
     .fields = SENT_FIELDS},
    {"segment_length", FIELD_INTEGER, offsetof(XlMemoryRequest, segment_length),
     "For a loaded model with `xl` positions: replaces its own.", .initial = FIELD_UNSET, .min = 1,
     .max = LONGEST},
    {"memory_length", FIELD_INTEGER, offsetof(XlMemoryRequest, memory_length),
     "For a loaded model with `xl` positions: replaces its own. A model can often use a longer "
     "memory than it was trained with.",
     .initial = FIELD_UNSET, .max = LONGEST},
    {"mems", FIELD_MISTAKE, 0,
     "is transformers' name. List `memory` in `return`, and send that back as `memory`."},
    {"mem_len", FIELD_MISTAKE, 0, "is called `memory_length` here."},
    {"tgt_len", FIELD_MISTAKE, 0, "is called `segment_length` here."},
    {0},
};

const ReplyField XL_MEMORY_LENGTHS_REPLY[] = {
    {"segment_length", SCHEMA_NULLABLE("integer"),
     "With `xl` positions, the one in use; null if the input is one segment."},
    {"memory_length", SCHEMA_TYPE("integer"), "With `xl` positions, the one in use."},
    {0},
};

const ReplyField XL_MEMORY_REPLY[] = {
    {"states", SCHEMA_TENSOR, "(L,B,M,D): each layer's input at the last M positions."},
    {"lengths", SCHEMA_INTEGERS, "(B): how many of a row's M states, the last ones, are in use."},
    {"positions", SCHEMA_INTEGERS, "(B): the position of each row's next token."},
    {0},
};

static bool check_fields(Call *call, const Arch *arch) {
    static const char *const names[] = {"segment_length", "memory_length", "memory"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!call_has(call, names[i]))
            continue;
        if (call_has(call, "config") && strcmp(names[i], "memory") != 0)
            return field_refuse(call->run, PATH(names[i]), "conflicting_fields",
                                "changes a loaded model. Move it into `config`.");
        if (!xl_of(arch->variant))
            return field_refuse(call->run, PATH(names[i]), "unsupported_field",
                                "is for Transformer-XL, and this model has no memory. Remove it, "
                                "or use a `config` with \"positions\": \"xl\".");
    }
    return true;
}

/* The model's settings, with the request's lengths. */
static Xl settings_of(const Arch *arch, const XlMemoryRequest *request) {
    Xl xl = *xl_of(arch->variant);
    if (request->segment_length != FIELD_UNSET)
        xl.segments.length = (size_t)request->segment_length;
    if (request->memory_length != FIELD_UNSET)
        xl.segments.memory_length = (size_t)request->memory_length;
    return xl;
}

bool xl_memory_check(Call *call, const Arch *arch, const XlMemoryRequest *request) {
    if (!check_fields(call, arch) || !xl_of(arch->variant))
        return run_ok(call->run);
    Segmenting rule = settings_of(arch, request).segments;
    if (rule.slides && rule.memory_length == 0)
        field_error(call->run, PATH("memory_length"), "out_of_range",
                    "is 0, which under this model's `same_length` leaves a query no key to see. "
                    "Give at least 1.");
    document_put(call->document, "segment_length",
                 rule.length ? json_integer((json_int_t)rule.length) : json_null());
    document_put(call->document, "memory_length", json_integer((json_int_t)rule.memory_length));
    return run_ok(call->run);
}

static bool check_one_each(Run *run, const FieldPath *path, Indices list, size_t n_rows) {
    return list.count == 0 || list.count == n_rows ||
           field_refuse(run, path, "shape_mismatch",
                        "has %zu items, but needs one for each of the %zu rows.", list.count,
                        n_rows);
}

static bool check(Run *run, const Arch *arch, const SentXlMemory *request, size_t n_rows) {
    const FieldPath *path = PATH("memory");
    const Shape *shape = &request->states.shape;
    size_t n_slots = shape->dims[2];
    if (!shape_equal(shape, &SHAPE(arch->n_layers[0], n_rows, n_slots, arch->d_model)))
        return tensor_refuse_shape(run, PATH_KEY(path, "states"), &request->states,
                                   "(L,B,M,D), where L = %zu, B = %zu and D = %zu",
                                   arch->n_layers[0], n_rows, arch->d_model);
    for (size_t b = 0; b < request->lengths.count; b++)
        if ((size_t)request->lengths.items[b] > n_slots)
            return field_refuse(run, PATH_ITEM(PATH_KEY(path, "lengths"), b), "out_of_range",
                                "is %lld, but `memory.states` has only %zu for each row.",
                                (long long)request->lengths.items[b], n_slots);
    return check_one_each(run, PATH_KEY(path, "lengths"), request->lengths, n_rows) &&
           check_one_each(run, PATH_KEY(path, "positions"), request->positions, n_rows);
}

static void warn_of_excess(Document *document, Segmenting rule, const Memory *memory) {
    for (size_t b = 0; b < memory->n_rows; b++) {
        size_t n_needed = segments_memory_needed(rule, memory->positions[b]);
        if (memory->lengths[b] > n_needed) {
            document_warn(document,
                          "Row %zu of `memory` has %zu states, and only the last %zu are within "
                          "reach. Raise `memory_length` to use more.",
                          b, memory->lengths[b], n_needed);
            return;
        }
    }
}

/* Zeros cost as tokens do, and unlike a memory that is sent they take no room in the request. */
static bool check_zeros(Call *call, const Arch *arch, const XlMemoryRequest *request) {
    size_t limit = call->service->limits.max_tokens;
    if (!xl_of(arch->variant)->starts_with_zeros || request->memory_length == FIELD_UNSET ||
        (size_t)request->memory_length <= limit)
        return true;
    return error_set(&call->run->error, ERROR_LIMIT, "too_many_tokens", "memory_length",
                     "This model's memory starts as `memory_length` positions of zeros, here %lld, "
                     "and the limit is %zu (--max-tokens). Use a shorter memory.",
                     (long long)request->memory_length, limit);
}

bool xl_memory_resolve(Call *call, const Arch *arch, const XlMemoryRequest *request, Batch *batch) {
    Run *run = call->run;
    const SentXlMemory *sent = &request->sent;
    size_t n_rows = batch->layout.n_sequences;
    if (!xl_of(arch->variant))
        return true;
    Xl xl = settings_of(arch, request);
    if (!sent->states.data) {
        if (check_zeros(call, arch, request))
            xl_give(run, xl, batch);
        return run_ok(run);
    }
    Memory *memory = check(run, arch, sent, n_rows) ? memory_create(run, n_rows) : NULL;
    if (!memory)
        return false;
    memory->n_slots = sent->states.shape.dims[2];
    memory->states = sent->states.data;
    for (size_t b = 0; b < n_rows; b++) {
        memory->lengths[b] = sent->lengths.count ? (size_t)sent->lengths.items[b] : memory->n_slots;
        memory->positions[b] = (size_t)sent->positions.items[b];
    }
    warn_of_excess(call->document, xl.segments, memory);
    if (call_has(call, "text") && !call_has(call, "add_special_tokens") && batch->ids &&
        batch->ids[0] == arch->ids.start)
        document_warn(call->document,
                      "The start token was put before `text`, in the midst of what `memory` began. "
                      "To go straight on, set \"add_special_tokens\": false.");
    xl.memory = memory;
    xl_give(run, xl, batch);
    return run_ok(run);
}

bool xl_memory_check_padding(Run *run, const Batch *batch) {
    for (size_t b = 0; batch->is_padding && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        size_t end = sequence->length - sequence->n_trailing;
        for (size_t i = batch_first_real(batch, sequence); i < end; i++)
            if (!batch_is_real(batch, sequence->first + i))
                return field_refuse(run, PATH("return"), "conflicting_fields",
                                    "asks for `memory`, which cannot hold the padding between the "
                                    "tokens of row %zu. Pad only at a row's ends.",
                                    b);
    }
    return true;
}

json_t *xl_memory_key_positions(Document *document, const Batch *batch, size_t row, size_t n_more) {
    const Sequence *sequence = &batch->layout.sequences[row];
    Origin origin = memory_origin(batch, sequence);
    size_t n_slots = batch->n_memory, n_keys = n_slots + sequence->length + n_more;
    json_t *list = json_array();
    for (size_t key = 0; list && key < n_keys && run_continue(document->run); key++) {
        bool is_real = key < n_slots ? key >= origin.memory.first
                                     : key - n_slots >= sequence->length ||
                                           batch_is_real(batch, sequence->first + key - n_slots);
        json_int_t position = (json_int_t)origin.position + origin_offset(&origin, key);
        document_append(document, list, is_real ? json_integer(position) : json_null());
    }
    return list;
}

void xl_memory_put_key_positions(Document *document, const Arch *arch, const Batch *batch) {
    if (!xl_of(arch->variant))
        return;
    json_t *rows = document_put(document, "key_positions", json_array());
    for (size_t b = 0; b < batch->layout.n_sequences; b++)
        document_append(document, rows, xl_memory_key_positions(document, batch, b, 0));
}

static json_t *list_sizes(Document *document, const size_t *sizes, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        document_append(document, list, json_integer((json_int_t)sizes[i]));
    return list;
}

void xl_memory_put(Document *document, const Memory *memory) {
    json_t *group = json_object_get(document->root, "memory");
    document_set(document, group, "lengths", list_sizes(document, memory->lengths, memory->n_rows));
    document_set(document, group, "positions",
                 list_sizes(document, memory->positions, memory->n_rows));
}
