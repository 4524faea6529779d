#include "core/families/lora.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/families/lora_config.h"
#include "core/families/tensors.h"

/* The change to one tensor of the base, whose module maps `in` values to `out`. */
typedef struct {
    const char *module;             /* as peft calls it; NULL if the tensor stays as it is */
    const StoredTensor *a, *b;      /* (rank, in) and (out, rank) */
    const StoredTensor *magnitudes; /* (out), with DoRA */
    const StoredTensor *bias;       /* (out): B's own, which is all that changes a bias */
} Delta;

struct Lora {
    Path config_path;
    LoraConfig config;
    Checkpoint *checkpoint;
    StoredTensor *tensors; /* the base's and the adapter's whole ones, under bare names */
    size_t n_tensors;
    Delta *deltas; /* one for each of those */
};

/* What follows a module's name in the adapter, and the tensor of that module which it changes. */
static const struct {
    const char *ending, *target;
    size_t offset;
} FACTORS[] = {
    {".lora_A.weight", "weight", offsetof(Delta, a)},
    {".lora_B.weight", "weight", offsetof(Delta, b)},
    {".lora_embedding_A", "weight", offsetof(Delta, a)},
    {".lora_embedding_B", "weight", offsetof(Delta, b)},
    {".lora_magnitude_vector", "weight", offsetof(Delta, magnitudes)},
    {".lora_magnitude_vector.weight", "weight", offsetof(Delta, magnitudes)},
    {".lora_B.bias", "bias", offsetof(Delta, bias)},
};

bool lora_find_base(const char *folder, Path *source, Error *error) {
    Path path = path_join(folder, LORA_CONFIG);
    LoraConfig config;
    bool ok = lora_config_read(path.text, &config, error);
    const char *name = json_string_value(json_object_get(config.json, "base_model_name_or_path"));
    const char *revision = json_string_value(json_object_get(config.json, "revision"));
    if (ok && name && *name) {
        bool is_pinned = revision && *revision && !file_exists(name);
        snprintf(source->text, sizeof source->text, "%s%s%s", name, is_pinned ? "@" : "",
                 is_pinned ? revision : "");
    } else if (ok) {
        ok = error_invalid(error, "missing_base", NULL,
                           "%s: `base_model_name_or_path` names no model. Set it to the folder or "
                           "the id of the one that the adapter was trained on.",
                           path.text);
    }
    json_decref(config.json);
    return ok;
}

Lora *lora_open(Run *run, const char *folder, json_t *config) {
    Lora *lora = ARENA_NEW(&run->scratch, Lora, 1);
    if (!lora)
        return NULL;
    lora->config_path = path_join(folder, LORA_CONFIG);
    if (lora_config_read(lora->config_path.text, &lora->config, &run->error))
        lora->checkpoint = checkpoint_open_stem(folder, "adapter_model", &run->error);
    const char *name = lora->config.class_name;
    if (name && json_is_object(config) &&
        json_object_set_new(config, "architectures", json_pack("[s]", name)) != 0)
        error_no_memory(&run->error);
    if (run_ok(run))
        return lora;
    lora_close(lora);
    return NULL;
}

void lora_close(Lora *lora) {
    if (!lora)
        return;
    checkpoint_close(lora->checkpoint);
    json_decref(lora->config.json);
}

bool lora_check_head(Run *run, const Lora *lora, const Arch *arch) {
    return lora->config.head == HEAD_NONE || lora->config.head == arch->head.kind ||
           run_invalid(run, "missing_tensor", NULL,
                       "%s: `task_type` needs the head of a model %s, which the adapter and its "
                       "base do not hold whole. List its modules in `modules_to_save`.",
                       lora->config_path.text, lora->config.class_name);
}

/* Merging. */

static bool check_factor(Run *run, const Delta *delta, const StoredTensor *factor, Shape shape) {
    if (!factor)
        return run_invalid(run, "missing_tensor", NULL,
                           "the adapter lacks a tensor of `%.200s`. Save it again.", delta->module);
    return (factor->is_float && shape_equal(&factor->shape, &shape)) ||
           run_invalid(run, "shape_mismatch", NULL,
                       "tensor `%.200s` is %s %s, but its rank and the base need floats of shape "
                       "%s. Check that the adapter was trained on this base.",
                       factor->name, factor->dtype_name, shape_text(&factor->shape).text,
                       shape_text(&shape).text);
}

/* Of a tensor whose shape has been checked. A vector is one row. */
static View widen(Run *run, const StoredTensor *tensor) {
    size_t n = shape_count(&tensor->shape), n_cols = tensor->shape.dims[tensor->shape.rank - 1];
    View values = op_result(run, n / n_cols, n_cols);
    if (values.data)
        kernel_widen(tensor->dtype, tensor->data, values.data, n);
    checkpoint_evict(tensor);
    return values;
}

static View transpose(Run *run, View x) {
    View y = op_result(run, x.n_cols, x.n_rows);
    for (size_t i = 0; y.data && i < x.n_rows; i++)
        for (size_t j = 0; j < x.n_cols; j++)
            view_row(y, j)[i] = view_row(x, i)[j];
    return y;
}

/* DoRA: gives the weights of each output the length that the adapter stores. */
static void set_lengths(Run *run, View weight, bool is_transposed, View magnitudes) {
    double *squares = ARENA_NEW(&run->scratch, double, magnitudes.n_cols);
    for (size_t i = 0; squares && i < weight.n_rows; i++)
        for (size_t j = 0; j < weight.n_cols; j++)
            squares[is_transposed ? j : i] += pow(view_row(weight, i)[j], 2);
    for (size_t out = 0; squares && out < magnitudes.n_cols; out++)
        magnitudes.data[out] /= (float)sqrt(squares[out]);
    for (size_t i = 0; squares && i < weight.n_rows; i++)
        for (size_t j = 0; j < weight.n_cols; j++)
            view_row(weight, i)[j] *= magnitudes.data[is_transposed ? j : i];
}

/* `weight` is (out, in), or (in, out) if it is transposed, as a table of embeddings is. */
static void merge_weight(Run *run, const Lora *lora, const Delta *delta, size_t rank, float scale,
                         View weight, bool is_transposed) {
    is_transposed |= delta->a && text_ends_with(delta->a->name, "lora_embedding_A");
    size_t n_in = is_transposed ? weight.n_rows : weight.n_cols;
    size_t n_out = is_transposed ? weight.n_cols : weight.n_rows;
    if (!check_factor(run, delta, delta->a, SHAPE(rank, n_in)) ||
        !check_factor(run, delta, delta->b, SHAPE(n_out, rank)) ||
        (lora->config.is_dora && !check_factor(run, delta, delta->magnitudes, SHAPE(n_out))))
        return;
    View a = widen(run, delta->a), b = widen(run, delta->b);
    b = is_transposed ? transpose(run, b) : b;
    if (!run_ok(run))
        return;
    kernels.scale(b.data, scale, b.data, n_out * rank);
    if (is_transposed)
        kernel_add_outer_products(a, b, weight);
    else
        kernel_add_product(b, a, weight);
    if (lora->config.is_dora)
        set_lengths(run, weight, is_transposed, widen(run, delta->magnitudes));
}

static void merge_bias(Run *run, const Delta *delta, float scale, View bias) {
    if (!check_factor(run, delta, delta->bias, SHAPE(bias.n_cols)))
        return;
    View change = widen(run, delta->bias);
    if (run_ok(run))
        kernels.blend((Blend){1, scale}, bias.data, change.data, bias.data, bias.n_cols);
}

static const StoredTensor *merge(Run *run, const void *adapter, const StoredTensor *tensor,
                                 bool is_transposed) {
    const Lora *lora = adapter;
    const Delta *delta = &lora->deltas[tensor - lora->tensors];
    if (!delta->module)
        return tensor;
    size_t rank;
    float scale;
    View values = widen(run, tensor);
    if (run_ok(run) &&
        lora_config_of_module(&lora->config, delta->module, &rank, &scale, &run->error)) {
        if (delta->bias)
            merge_bias(run, delta, scale, values);
        else
            merge_weight(run, lora, delta, rank, scale, values, is_transposed);
    }
    StoredTensor *merged = arena_copy(&run->scratch, tensor, sizeof *tensor);
    if (!merged) {
        error_add_context(&run->error, "%s", lora->config_path.text);
        return NULL;
    }
    merged->file = lora->config_path.text;
    merged->dtype = DTYPE_F32;
    merged->data = values.data;
    merged->size = shape_count(&tensor->shape) * sizeof(float);
    return merged;
}

/* Matching names. The base may have been saved from another class than the one that was adapted. */

/* Less the family's prefix, and in today's spelling. */
static const char *bare_name(Run *run, const Family *family, const char *name) {
    size_t start = 0;
    for (size_t i = 0; i < COUNT_OF(family->prefixes); i++)
        if (family->prefixes[i] && text_starts_with(name, family->prefixes[i]))
            start = size_max(start, strlen(family->prefixes[i]));
    name += start;
    const char *dot = strrchr(name, '.');
    if (!dot || (strcmp(dot, ".gamma") != 0 && strcmp(dot, ".beta") != 0))
        return name;
    const char *renamed = arena_printf(&run->scratch, "%.*s.%s", (int)(dot - name), name,
                                       strcmp(dot, ".gamma") == 0 ? "weight" : "bias");
    return renamed ? renamed : name;
}

/* The name that a tensor of the adapter has within the model that peft wrapped. */
static char *unwrapped_name(Run *run, const StoredTensor *tensor) {
    char *name = tensors_plain_name(run, tensor->name);
    if (name) {
        tensors_drop_part(name, "base_model.model.");
        tensors_drop_part(name, "base_layer.");
    }
    return name;
}

static int compare_name(const void *name, const void *tensor) {
    return strcmp(name, ((const StoredTensor *)tensor)->name);
}

static StoredTensor *look_up(const Lora *lora, size_t n_sorted, const char *name) {
    return bsearch(name, lora->tensors, n_sorted, sizeof *lora->tensors, compare_name);
}

/* Tied tables are stored once, but an adapter changes each by itself: both get their names. */
static bool name_tied_tables(Run *run, Lora *lora, const Family *family, const Arch *arch,
                             const StoredTensor *embedding) {
    const HeadRow *head = family->heads;
    while (head->kind != HEAD_NONE && head->kind != HEAD_VOCABULARY)
        head++;
    const TensorRow *tables[] = {family->tensors, head->tensors};
    const Param params[] = {{.role = ROLE_EMBEDDING}, {.role = ROLE_HEAD}};
    size_t n_sorted = lora->n_tensors;
    for (size_t i = 0; embedding && arch->head.is_tied && i < COUNT_OF(params); i++) {
        WeightSlice slice;
        if (!weights_locate(tables[i], arch, &params[i], &slice))
            continue;
        StoredTensor alias = *embedding;
        alias.name = arena_printf(&run->scratch, "%s", bare_name(run, family, slice.name));
        if (alias.name && !look_up(lora, n_sorted, alias.name))
            lora->tensors[lora->n_tensors++] = alias;
    }
    return run_ok(run) && tensors_sort(run, lora->tensors, lora->n_tensors);
}

/* `modules_to_save`, trained biases, and tables that grew. */
static bool add_whole_tensors(Run *run, Lora *lora, const Family *family, const StoredTensor *own,
                              size_t n_own) {
    size_t n_sorted = lora->n_tensors;
    for (size_t i = 0; i < n_own; i++) {
        const char *name = unwrapped_name(run, &own[i]);
        if (!name)
            return false;
        /* Those last two repeat what is stored under the module's own name, or in the base. */
        if (strstr(name, ".lora_") || strstr(name, ".modules_to_save.") ||
            strstr(name, ".original_module."))
            continue;
        name = bare_name(run, family, name);
        StoredTensor *slot = look_up(lora, n_sorted, name);
        slot = slot ? slot : &lora->tensors[lora->n_tensors++];
        *slot = own[i];
        slot->name = name;
    }
    return run_ok(run) && tensors_sort(run, lora->tensors, lora->n_tensors);
}

/* peft adapts every module of a given name, also in an image encoder, which text never reaches. */
static bool is_of_unused_part(const Family *family, const char *module) {
    for (size_t i = 0; i < COUNT_OF(family->unused_parts); i++)
        if (family->unused_parts[i] && strstr(module, family->unused_parts[i]))
            return true;
    return false;
}

static bool add_factor(Run *run, Lora *lora, const Family *family, const StoredTensor *factor) {
    char *module = unwrapped_name(run, factor);
    if (!module || !strstr(module, ".lora_") || is_of_unused_part(family, module))
        return run_ok(run);
    for (size_t i = 0; i < COUNT_OF(FACTORS); i++) {
        if (!text_ends_with(module, FACTORS[i].ending))
            continue;
        module[strlen(module) - strlen(FACTORS[i].ending)] = '\0';
        const char *name =
            arena_printf(&run->scratch, "%s.%s", bare_name(run, family, module), FACTORS[i].target);
        const StoredTensor *target = name ? look_up(lora, lora->n_tensors, name) : NULL;
        if (!target) /* transformers adds a pooler to a body that has none, and never runs it */
            return (name && text_starts_with(name, "pooler.")) ||
                   run_invalid(run, "missing_tensor", NULL,
                               "%s: tensor `%.200s` changes a %s that the base does not store. "
                               "Check that the adapter was trained on this base.",
                               factor->file, factor->name, FACTORS[i].target);
        Delta *delta = &lora->deltas[target - lora->tensors];
        delta->module = module;
        *(const StoredTensor **)((char *)delta + FACTORS[i].offset) = factor;
        return true;
    }
    return run_invalid(run, "unknown_weight", NULL,
                       "%s: tensor `%.200s` is no part of LoRA or DoRA as peft saves them. Merge "
                       "the adapter with peft's merge_and_unload.",
                       factor->file, factor->name);
}

/* Which of its names such a table answers to has changed between versions of transformers. */
static bool check_shared_table(Run *run, const Arch *arch, const StoredTensor *tensor) {
    bool is_table = strstr(tensor->name, ".shared.") || strstr(tensor->name, ".embed_tokens.");
    return !is_table || arch_n_stacks(arch) == 1 ||
           run_invalid(run, "unsupported_setting", NULL,
                       "%s: tensor `%.200s` changes the table that an encoder and a decoder share. "
                       "Merge the adapter with peft's merge_and_unload.",
                       tensor->file, tensor->name);
}

/* The adapter may hold a longer table of tokens than the base's, `before`. */
static void follow_vocabulary(const WeightSource *source, const StoredTensor *before, Arch *arch) {
    const StoredTensor *after = weights_find(source, arch, &(Param){.role = ROLE_EMBEDDING});
    if (before && after && after->data != before->data && after->shape.rank == 2 &&
        after->shape.dims[0] > 0 && after->shape.dims[0] <= ARCH_LARGEST_SIZE)
        arch->vocab_size = after->shape.dims[0];
}

bool lora_attach(Run *run, Lora *lora, const Family *family, Arch *arch, WeightSource *source) {
    size_t n_own;
    const StoredTensor *own = checkpoint_tensors(lora->checkpoint, &n_own);
    const StoredTensor *embedding = weights_find(source, arch, &(Param){.role = ROLE_EMBEDDING});
    size_t n_most = source->n_tensors + n_own + 2; /* with the tied tables */
    lora->tensors = ARENA_NEW(&run->scratch, StoredTensor, n_most);
    lora->deltas = ARENA_NEW(&run->scratch, Delta, n_most);
    if (!lora->deltas)
        return false;
    for (size_t i = 0; i < source->n_tensors; i++) {
        lora->tensors[i] = source->tensors[i];
        lora->tensors[i].name = bare_name(run, family, source->tensors[i].name);
    }
    lora->n_tensors = source->n_tensors;
    bool ok = tensors_sort(run, lora->tensors, lora->n_tensors) &&
              name_tied_tables(run, lora, family, arch, embedding) &&
              add_whole_tensors(run, lora, family, own, n_own);
    for (size_t i = 0; ok && i < n_own; i++)
        ok = check_shared_table(run, arch, &own[i]) && add_factor(run, lora, family, &own[i]);
    source->tensors = lora->tensors;
    source->n_tensors = lora->n_tensors;
    source->adapt = merge;
    source->adapter = lora;
    if (ok)
        follow_vocabulary(source, embedding, arch);
    return ok;
}
