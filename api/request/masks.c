#include "api/request/masks.h"

#include "core/base/size.h"

const char MASKS_BLIND_WARNING[] =
    "The masks leave some query with no visible key. Its weights and its context are zero.";

#define IN(member) offsetof(MaskRequest, member)

const Field MASK_FIELDS[] = {
    {"causal", FIELD_TRISTATE, IN(causal),
     "Query i sees keys j <= i + S - T. A decoder's self-attention is causal unless this is "
     "false."},
    {"window", FIELD_INTEGER, IN(window), "Query i sees keys j with |i + S - T - j| < window.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {"padding", FIELD_TENSOR, IN(padding), "(S) or (B,S). True or 1: this key is padding.",
     .tensor_kind = TENSOR_FLAGS},
    {"lengths", FIELD_INTEGERS, IN(lengths),
     "(B), each from 1 to S. Keys from this index on are padding.", .min = 1, .max = FIELD_LARGE},
    {"blocked", FIELD_TENSOR, IN(blocked),
     "(S), (T,S), (B,T,S) or (B,H,T,S); any axis may be 1. True or 1: may not attend.",
     .tensor_kind = TENSOR_FLAGS},
    {"allowed", FIELD_TENSOR, IN(allowed), "Shaped as `blocked`. True or 1: may attend.",
     .tensor_kind = TENSOR_FLAGS},
    {"bias", FIELD_TENSOR, IN(bias),
     "Shaped as `blocked`. Added to the scaled scores; null or \"-inf\" blocks.",
     .tensor_kind = TENSOR_BIAS},
    {0},
};

static const char AMBIGUOUS[] =
    "could mean two things, as libraries disagree on true. Use `masks.blocked`, where true means "
    "\"may not attend\", or `masks.allowed`, where it means \"may attend\".";

const Field MASK_MISTAKES[] = {
    {"mask", FIELD_MISTAKE, 0, AMBIGUOUS},
    {"attn_mask", FIELD_MISTAKE, 0, AMBIGUOUS},
    {"src_mask", FIELD_MISTAKE, 0, AMBIGUOUS},
    {"is_causal", FIELD_MISTAKE, 0, "is called `masks.causal` here."},
    {"key_padding_mask", FIELD_MISTAKE, 0, "is called `masks.padding` here."},
    {"src_key_padding_mask", FIELD_MISTAKE, 0, "is called `masks.padding` here."},
    {0},
};

/* As (B, H, T, S). The third of three axes from the end is the batch, never the heads. */
static Shape as_four_axes(const Shape *shape) {
    const size_t *dims = shape->dims;
    switch (shape->rank) {
    case 1:
        return SHAPE(1, 1, 1, dims[0]);
    case 2:
        return SHAPE(1, 1, dims[0], dims[1]);
    case 3:
        return SHAPE(dims[0], 1, dims[1], dims[2]);
    default:
        return *shape;
    }
}

static bool resolve_broadcast(Run *run, const FieldPath *path, const Tensor *tensor,
                              MaskTarget target, Broadcast *out) {
    if (!tensor->data)
        return true;
    Shape full = SHAPE(target.keys->n_sequences, target.n_heads, target.n_queries,
                       target.n_memory_slots + target.keys->longest);
    Shape given = as_four_axes(&tensor->shape);
    size_t strides[4], stride = 1;
    for (size_t axis = 4; axis-- > 0; stride *= given.dims[axis]) {
        if (given.rank != 4 || (given.dims[axis] != 1 && given.dims[axis] != full.dims[axis]))
            return tensor_refuse_shape(
                run, path, tensor,
                "(S), (T,S), (B,T,S) or (B,H,T,S), where B = %zu, H = %zu, T = %zu "
                "and S = %zu. Any axis may be 1",
                full.dims[0], full.dims[1], full.dims[2], full.dims[3]);
        strides[axis] = given.dims[axis] == 1 ? 0 : stride;
    }
    *out = (Broadcast){tensor->data, strides[0], strides[1], strides[2], strides[3]};
    return true;
}

static bool check_padding(Run *run, const FieldPath *path, const MaskRequest *request,
                          const Layout *keys) {
    size_t n_rows = keys->n_sequences, n_keys = keys->longest;
    const Shape *shape = &request->padding.shape;
    if (request->padding.data && !shape_equal(shape, &SHAPE(n_keys)) &&
        !shape_equal(shape, &SHAPE(1, n_keys)) && !shape_equal(shape, &SHAPE(n_rows, n_keys)))
        return tensor_refuse_shape(run, PATH_KEY(path, "padding"), &request->padding,
                                   "(S) or (B,S), where B = %zu and S = %zu", n_rows, n_keys);
    const FieldPath *lengths = PATH_KEY(path, "lengths");
    if (request->lengths.count && request->lengths.count != n_rows)
        return field_refuse(
            run, lengths, "shape_mismatch", "has %s, but the batch has %s. Give one for each.",
            counted(request->lengths.count, "item").text, counted(n_rows, "row").text);
    for (size_t b = 0; b < request->lengths.count; b++)
        if ((size_t)request->lengths.items[b] > keys->sequences[b].length)
            return field_refuse(
                run, PATH_ITEM(lengths, b), "out_of_range",
                "is %lld, but must be from 1 to %zu, the number of keys in that row.",
                (long long)request->lengths.items[b], keys->sequences[b].length);
    return true;
}

static bool mark_padding(Run *run, const MaskRequest *request, const Layout *keys,
                         bool **is_padding) {
    if (!request->padding.data && !request->lengths.count)
        return true;
    if (!*is_padding && !(*is_padding = ARENA_NEW(&run->kept, bool, keys->n_tokens)))
        return false;
    View padding = request->padding.data ? tensor_view(&request->padding) : (View){0};
    for (size_t b = 0; b < keys->n_sequences; b++) {
        const Sequence *sequence = &keys->sequences[b];
        for (size_t j = 0; j < sequence->length; j++)
            if ((padding.data && view_row(padding, b % padding.n_rows)[j] != 0) ||
                (request->lengths.count && j >= (size_t)request->lengths.items[b]))
                (*is_padding)[sequence->first + j] = true;
    }
    return true;
}

bool masks_resolve(Run *run, const char *param, const MaskRequest *request, MaskTarget target,
                   Mask *mask, bool **is_padding) {
    const FieldPath *path = PATH(param);
    if (request->causal != FIELD_UNSET)
        mask->causal = request->causal;
    mask->window = request->window == FIELD_UNSET ? 0 : (size_t)request->window;
    return run_ok(run) && check_padding(run, path, request, target.keys) &&
           resolve_broadcast(run, PATH_KEY(path, "blocked"), &request->blocked, target,
                             &mask->blocked) &&
           resolve_broadcast(run, PATH_KEY(path, "allowed"), &request->allowed, target,
                             &mask->allowed) &&
           resolve_broadcast(run, PATH_KEY(path, "bias"), &request->bias, target, &mask->bias) &&
           mark_padding(run, request, target.keys, is_padding);
}

void masks_own_axes(const MaskRequest *request, size_t *n_rows, size_t *n_heads) {
    const Tensor *tensors[] = {&request->blocked, &request->allowed, &request->bias};
    *n_rows = size_max(request->lengths.count,
                       request->padding.shape.rank == 2 ? request->padding.shape.dims[0] : 1);
    *n_heads = 1;
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        Shape shape = as_four_axes(&tensors[i]->shape);
        *n_rows = size_max(*n_rows, shape.dims[0]);
        *n_heads = size_max(*n_heads, shape.dims[1]);
    }
}
