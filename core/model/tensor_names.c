#include "core/model/tensor_names.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"

/* A row's name for a parameter. `is_old` is for "gamma" and "beta". The tables' names all fit. */
static TensorName spell(const char *prefix, const TensorRow *row, const Arch *arch,
                        const Param *param, bool is_old) {
    static const char *const kinds[2][2] = {{"weight", "bias"}, {"gamma", "beta"}};
    TensorName name;
    size_t at = (size_t)snprintf(name.text, sizeof name.text, "%s", prefix);
    for (const char *c = row->name; *c; c++) {
        char *end = name.text + at;
        if (*c == '#')
            at += (size_t)sprintf(end, "%zu", param->layer);
        else if (*c == '@')
            at += (size_t)sprintf(end, arch_is_decoder(arch, param->stack) ? "decoder" : "encoder");
        else if (*c == '*')
            at += (size_t)sprintf(end, "%s", kinds[is_old][param->is_bias]);
        else
            name.text[at++] = *c;
    }
    name.text[at] = '\0';
    return name;
}

TensorName tensor_name(const TensorRow *row, const Arch *arch, const Param *param) {
    return spell("", row, arch, param, false);
}

/* Outside the layers, and for one past them, any will do. */
static const LayerSpec *layer_of(const Arch *arch, const Param *param) {
    return arch_layer(arch, param->stack, size_min(param->layer, arch->n_layers[param->stack] - 1));
}

static bool row_applies(const TensorRow *row, const Arch *arch, const Param *param) {
    const LayerSpec *layer = layer_of(arch, param);
    bool is_hashed = layer->attention == ATTENTION_LSH;
    return row->role == param->role &&
           !(row->flags & (is_hashed ? ONLY_IF_UNHASHED : ONLY_IF_HASHED)) &&
           !(row->flags & (param->stack == 0 ? ONLY_SECOND_STACK : ONLY_FIRST_STACK)) &&
           (arch->head.is_tied || !(row->flags & ONLY_IF_TIED)) &&
           (param->is_shared || !(row->flags & ONLY_IF_SHARED)) &&
           !(row->flags & (layer->is_gated ? ONLY_IF_UNGATED : ONLY_IF_GATED)) &&
           (strchr(row->name, '*') || param->is_bias == !!(row->flags & ONLY_BIAS));
}

static int compare_name(const void *name, const void *tensor) {
    return strcmp(name, ((const StoredTensor *)tensor)->name);
}

TensorMatch tensor_find(const WeightSource *source, const Arch *arch, const Param *param) {
    TensorMatch match = {0};
    for (size_t t = 0; t < COUNT_OF(source->tables) && source->tables[t]; t++) {
        for (const TensorRow *row = source->tables[t]; row->role != ROLE_END; row++) {
            if (!row_applies(row, arch, param))
                continue;
            match.row = match.row ? match.row : row;
            /* Bare and after each prefix; then the same four with "gamma" and "beta". */
            for (unsigned spelling = 0; spelling < 8 && source->n_tensors > 0; spelling++) {
                const char *prefix = spelling % 4 ? source->prefixes[spelling % 4 - 1] : "";
                TensorName name = spell(prefix ? prefix : "", row, arch, param, spelling >= 4);
                const StoredTensor *tensor = bsearch(name.text, source->tensors, source->n_tensors,
                                                     sizeof *tensor, compare_name);
                if (tensor)
                    return (TensorMatch){tensor, row};
            }
        }
    }
    return match;
}

const StoredTensor *weights_find(const WeightSource *source, const Arch *arch, const Param *param) {
    return tensor_find(source, arch, param).tensor;
}

/* A parameter's first row in a fused tensor, and how many rows that has in all. */
static Span fused_rows(const LayerSpec *layer, Role role) {
    size_t d_queries = layer->n_heads * layer->d_head, d_keys = layer->n_key_heads * layer->d_head;
    if (role == ROLE_GATE || role == ROLE_UP)
        return (Span){role == ROLE_UP ? layer->d_ff : 0, 2 * layer->d_ff};
    size_t first = role == ROLE_K || role == ROLE_CROSS_K   ? d_queries
                   : role == ROLE_V || role == ROLE_CROSS_V ? d_queries + d_keys
                                                            : 0;
    return (Span){first, d_queries + 2 * d_keys};
}

WeightSlice tensor_slice(const TensorRow *row, const Arch *arch, const Param *param) {
    const LayerSpec *layer = layer_of(arch, param);
    Span rows = row->flags & (STORED_FUSED | STORED_INTERLEAVED)
                    ? fused_rows(layer, param->role)
                    : (Span){param->first_row, size_max(param->n_stored_rows, param->n_rows)};
    size_t first_row = rows.first, n_rows = rows.count;
    if (row->flags & STORED_BY_HEAD)
        return (WeightSlice){"", SHAPE(layer->n_heads, layer->d_head), 0, 1, 1};
    if (row->flags & STORED_ON_GRID) {
        Shape shape = SHAPE(1, 1, param->n_cols);
        shape.dims[param->role == ROLE_GRID_COLUMNS] = n_rows;
        return (WeightSlice){"", shape, 0, param->n_cols, 1};
    }
    if (param->matrix && row->flags & STORED_TRANSPOSED)
        return (WeightSlice){"", SHAPE(param->n_cols, n_rows), first_row, 1, n_rows};
    return (WeightSlice){"", param->matrix ? SHAPE(n_rows, param->n_cols) : SHAPE(n_rows),
                         first_row * param->n_cols, param->n_cols, 1};
}

bool weights_locate(const TensorRow *table, const Arch *arch, const Param *param,
                    WeightSlice *slice) {
    const TensorRow *row = tensor_find(&(WeightSource){.tables = {table}}, arch, param).row;
    if (!row)
        return false;
    *slice = tensor_slice(row, arch, param);
    snprintf(slice->name, sizeof slice->name, "%s", tensor_name(row, arch, param).text);
    return true;
}

const char *tensor_gather_heads(Run *run, const Arch *arch, const Param *param,
                                const StoredTensor *tensor) {
    const LayerSpec *layer = layer_of(arch, param);
    size_t piece = layer->d_head * param->n_cols * dtype_size(tensor->dtype);
    size_t third = fused_rows(layer, param->role).first / param->n_rows;
    char *rows = arena_alloc(&run->scratch, layer->n_heads, piece);
    for (size_t head = 0; rows && head < layer->n_heads; head++)
        memcpy(rows + head * piece, (const char *)tensor->data + (3 * head + third) * piece, piece);
    return rows;
}
