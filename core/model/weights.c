#include "core/model/weights.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#include "core/base/random.h"
#include "core/base/size.h"
#include "core/model/tensor_names.h"

typedef struct {
    Run *run;
    Arena *arena;
    Model *model;
    const WeightSource *source;
    Random *random;                    /* NULL for a checkpoint */
    bool *is_used;                     /* for each stored tensor */
    const StoredTensor *embeddings[2]; /* that holds each stack's table; NULL if drawn or adapted */
    XXH128_hash_t hash;
} Loader;

/* A posted tensor is the request's fault, and a stored one its file's. */
static bool refuse(const Loader *loader, const StoredTensor *tensor, const char *code,
                   const char *fault, const char *cure) {
    char param[sizeof(TensorName)];
    snprintf(param, sizeof param, "weights.%s", tensor->name);
    if (loader->random)
        return run_invalid(loader->run, code, param, "`%s` %s.", tensor->name, fault);
    return run_invalid(loader->run, code, NULL, "%s: tensor `%s` %s. %s", tensor->file,
                       tensor->name, fault, cure);
}

static bool check_stored(const Loader *loader, TensorMatch match, const Param *param) {
    const StoredTensor *tensor = match.tensor;
    char fault[2 * sizeof(ShapeText) + 64];
    if (!tensor->is_float) {
        snprintf(fault, sizeof fault, "is of type %s, not F32, F16 or BF16", tensor->dtype_name);
        return refuse(loader, tensor, "unsupported_dtype", fault,
                      "Use a checkpoint that is not quantised.");
    }
    Shape expected = tensor_slice(match.row, &loader->model->arch, param).shape;
    bool is_row_vector = param->vector && shape_equal(&tensor->shape, &SHAPE(1, expected.dims[0]));
    if (shape_equal(&tensor->shape, &expected) || is_row_vector)
        return true;
    snprintf(fault, sizeof fault, "has shape %s, but the config needs %s",
             shape_text(&tensor->shape).text, shape_text(&expected).text);
    return refuse(loader, tensor, "shape_mismatch", fault,
                  "Check that config.json and the weights belong to the same model.");
}

static bool becomes_int8(const Loader *loader, const Param *param) {
    return loader->model->is_quantized && param->matrix && param->init == INIT_UNIFORM;
}

/* A head that is tied to a table gets a rounded copy, so that looking up a token stays exact. */
static void quantize(Loader *loader, Matrix *matrix) {
    Matrix floats = *matrix;
    matrix->dtype = DTYPE_INT8;
    matrix->data = arena_alloc(loader->arena, matrix_size(matrix), 1);
    if (matrix->data)
        matrix_quantize(loader->run->options.pool, &floats, matrix);
}

/* Copies values into the model. Returns false if one is not finite, or on failure. */
static bool store(Loader *loader, const Param *param, DType dtype, const void *values,
                  size_t out_stride, size_t in_stride) {
    loader->model->n_parameters += param->n_rows * param->n_cols;
    if (!param->matrix) {
        float *vector = *param->vector = arena_alloc(loader->arena, param->n_rows, sizeof *vector);
        if (vector)
            kernel_widen(dtype, values, vector, param->n_rows);
        if (vector && param->init == INIT_ONES && loader->model->arch.norm.is_zero_centred)
            kernels.blend((Blend){1, 0, 1}, vector, vector, vector, param->n_rows);
        return vector && kernels.all_finite(vector, param->n_rows);
    }
    Matrix *matrix = param->matrix;
    *matrix = (Matrix){.n_out = param->n_rows, .n_in = param->n_cols, .dtype = dtype};
    Arena *arena = becomes_int8(loader, param) ? &loader->run->scratch : loader->arena;
    matrix->data = arena_alloc(arena, matrix_size(matrix), 1);
    return matrix->data &&
           matrix_pack(loader->run->options.pool, matrix, values, out_stride, in_stride);
}

static size_t stored_size(const StoredTensor *tensor) {
    return shape_count(&tensor->shape) * dtype_size(tensor->dtype);
}

static bool store_tensor(Loader *loader, const Param *param, TensorMatch match) {
    const StoredTensor *tensor = match.tensor;
    WeightSlice slice = tensor_slice(match.row, &loader->model->arch, param);
    const char *first = (const char *)tensor->data + slice.first * dtype_size(tensor->dtype);
    if (match.row->flags & STORED_INTERLEAVED)
        first = tensor_gather_heads(loader->run, &loader->model->arch, param, tensor);
    if (!first)
        return false;
    return store(loader, param, tensor->dtype, first, slice.row_stride, slice.col_stride) ||
           refuse(loader, tensor, "not_finite", "holds NaN or infinity",
                  "The checkpoint is damaged: download or save it again.");
}

/* Files often hold a tied matrix more than once. Finding that out saves a copy. */
static bool repeats_twin(const Loader *loader, const Param *param, const StoredTensor *tensor) {
    const StoredTensor *twin = loader->embeddings[param->role == ROLE_HEAD ? param->stack : 0];
    bool is_of_tokens = param->role == ROLE_EMBEDDING || param->role == ROLE_HEAD;
    if (!twin || !is_of_tokens || twin->dtype != tensor->dtype)
        return false;
    bool same = twin == tensor || memcmp(twin->data, tensor->data, stored_size(tensor)) == 0;
    if (!loader->random)
        checkpoint_evict(twin);
    return same;
}

enum { HASH_PART = 256 * 1024 };

typedef struct {
    const char *bytes;
    size_t size;
    XXH128_hash_t *parts;
} TensorHash;

static void hash_part(void *context, size_t part, size_t worker) {
    (void)worker;
    const TensorHash *job = context;
    size_t first = part * HASH_PART;
    job->parts[part] = XXH3_128bits(job->bytes + first, size_min(HASH_PART, job->size - first));
}

/* A hash of the parts' hashes and the hash so far, so that every core can take part. */
static void add_to_hash(Loader *loader, const void *bytes, size_t size) {
    size_t n_parts = size_div_up(size, HASH_PART);
    TensorHash job = {bytes, size, ARENA_NEW(&loader->run->scratch, XXH128_hash_t, n_parts + 1)};
    if (!job.parts)
        return;
    op_parallel(loader->run, n_parts, 4 * HASH_PART, hash_part, &job);
    job.parts[n_parts] = loader->hash;
    loader->hash = XXH3_128bits(job.parts, (n_parts + 1) * sizeof *job.parts);
}

static bool take_stored(Loader *loader, const Param *param, TensorMatch match) {
    const WeightSource *source = loader->source;
    const StoredTensor *stored = match.tensor;
    bool *is_used = &loader->is_used[stored - source->tensors];
    if (!check_stored(loader, match, param))
        return false;
    if (source->adapt)
        match.tensor = source->adapt(loader->run, source->adapter, stored,
                                     match.row->flags & STORED_TRANSPOSED);
    const StoredTensor *tensor = match.tensor;
    if (!tensor)
        return false;
    if (param->twin && repeats_twin(loader, param, tensor)) {
        *param->matrix = *param->twin;
    } else if (param->twin && loader->random) {
        return refuse(loader, tensor, "conflicting_fields",
                      "differs from the embedding table that this config ties it to. Leave it out, "
                      "or untie it with `tie_embeddings` or `target_vocab_size`",
                      "");
    } else {
        if (!store_tensor(loader, param, match))
            return false;
        if (!*is_used)
            add_to_hash(loader, tensor->data, stored_size(tensor));
    }
    *is_used = true;
    if (param->role == ROLE_EMBEDDING)
        loader->embeddings[param->stack] = tensor == stored ? stored : NULL;
    if (!loader->random)
        checkpoint_evict(stored);
    return true;
}

static float *draw(Loader *loader, const Param *param) {
    View values = op_result(loader->run, param->n_rows, param->n_cols);
    size_t count = values.n_rows * values.n_cols;
    for (size_t at = 0, n; at < count && run_continue(loader->run); at += n) {
        n = random_next_part(count - at);
        if (param->init == INIT_NORMAL)
            random_fill_normal(loader->random, values.data + at, n);
        else if (param->init == INIT_UNIFORM)
            random_fill_uniform(loader->random, values.data + at, n,
                                1 / sqrtf((float)param->fan_in));
        else
            view_fill(view_of(values.data + at, 1, n), param->init == INIT_ONES);
    }
    return values.data;
}

static const char *first_file(const WeightSource *source) {
    return source->n_tensors ? source->tensors[0].file : CHECKPOINT_WEIGHTS;
}

static bool report_missing(const Loader *loader, const Param *param, const TensorRow *row) {
    const WeightSource *source = loader->source;
    return run_invalid(loader->run, "missing_tensor", NULL,
                       "%s: tensor `%s` is missing. Check that config.json and the weights belong "
                       "to the same model, and that all of it was saved.",
                       first_file(source),
                       row ? tensor_name(row, &loader->model->arch, param).text : "?");
}

/* For a parameter that is tied to an earlier one, and is not stored again. */
static void take_twin(Loader *loader, const Param *param) {
    *param->matrix = *param->twin;
    if (param->role == ROLE_EMBEDDING)
        loader->embeddings[param->stack] = loader->embeddings[0];
}

static bool fill_param(void *context, const Param *param) {
    Loader *loader = context;
    Run *run = loader->run;
    TensorMatch match = tensor_find(loader->source, &loader->model->arch, param);
    ArenaMark mark = arena_mark(&run->scratch);
    /* A replaced parameter is drawn too, so that those after it stay what the seed gives. */
    const float *drawn = loader->random && !param->twin ? draw(loader, param) : NULL;
    if (!run_continue(run))
        return false;
    if (match.tensor)
        take_stored(loader, param, match);
    else if (param->twin)
        take_twin(loader, param);
    else if (drawn && store(loader, param, DTYPE_F32, drawn, param->n_cols, 1))
        add_to_hash(loader, drawn, param->n_rows * param->n_cols * sizeof *drawn);
    else if (!drawn)
        report_missing(loader, param, match.row);
    if (run_ok(run) && becomes_int8(loader, param))
        quantize(loader, param->matrix);
    arena_release(&run->scratch, mark);
    return run_ok(run);
}

static bool *flags_of_use(Run *run, const WeightSource *source) {
    return source->is_used ? source->is_used : ARENA_NEW(&run->scratch, bool, source->n_tensors);
}

/* Once every parameter is filled. */
static bool finish(const Loader *loader) {
    const WeightSource *source = loader->source;
    snprintf(loader->model->weights_hash, sizeof loader->model->weights_hash, "%016llx%016llx",
             (unsigned long long)loader->hash.high64, (unsigned long long)loader->hash.low64);
    for (size_t i = 0; source->is_exact && i < source->n_tensors; i++)
        if (!loader->is_used[i])
            return refuse(loader, &source->tensors[i], "unknown_weight",
                          "is not a parameter of the config",
                          "Check that config.json and the weights belong to the same model.");
    return true;
}

static bool fill(Loader *loader) {
    Model *model = loader->model;
    loader->is_used = flags_of_use(loader->run, loader->source);
    for (size_t i = 0; i < arch_n_stacks(&model->arch); i++)
        model->stacks[i].layers = ARENA_NEW(loader->arena, Layer, model->arch.n_layers[i]);
    if (!run_ok(loader->run) || !params_visit(model, fill_param, loader))
        return false;
    model->dtype =
        (model->arch.clusters.count ? model->clusters[0].table : model->stacks[0].embedding).dtype;
    return finish(loader);
}

bool weights_load(Run *run, Arena *arena, Model *model, const WeightSource *source) {
    Loader loader = {run, arena, model, source};
    for (size_t stack = 0; stack < arch_n_stacks(&model->arch); stack++) {
        /* Every other size meets a stored shape before it costs memory. */
        if (model->arch.n_layers[stack] > source->n_tensors)
            return run_invalid(run, "invalid_config", NULL,
                               "%s has %s, too few for the config's %s. Correct "
                               "the number of layers in config.json.",
                               first_file(source), counted(source->n_tensors, "tensor").text,
                               counted(model->arch.n_layers[stack], "layer").text);
        Param beyond = {ROLE_V, .stack = stack, .layer = model->arch.n_layers[stack]};
        const StoredTensor *extra = weights_find(source, &model->arch, &beyond);
        if (extra)
            return refuse(&loader, extra, "invalid_config", "is of a layer that the config lacks",
                          "Correct the number of layers in config.json.");
    }
    return fill(&loader);
}

bool weights_load_more(Run *run, Model *model, const WeightSource *source, const Param *params,
                       size_t n_params) {
    Loader loader = {run,
                     &model->memory,
                     model,
                     source,
                     .is_used = flags_of_use(run, source),
                     .hash = XXH3_128bits(model->weights_hash, sizeof model->weights_hash)};
    for (size_t i = 0; i < n_params && run_ok(run); i++)
        fill_param(&loader, &params[i]);
    return run_ok(run) && finish(&loader);
}

typedef struct {
    const Loader *loader;
    bool *is_known; /* for each posted tensor */
    Nearest nearest;
} Survey;

static bool survey_param(void *context, const Param *param) {
    Survey *survey = context;
    const Loader *loader = survey->loader;
    if (!run_continue(loader->run))
        return false;
    TensorMatch match = tensor_find(loader->source, &loader->model->arch, param);
    if (!match.row)
        return true;
    if (survey->nearest.word)
        nearest_offer(&survey->nearest, tensor_name(match.row, &loader->model->arch, param).text);
    if (match.tensor)
        survey->is_known[match.tensor - loader->source->tensors] = true;
    return !match.tensor || check_stored(loader, match, param);
}

/* Before anything is drawn, which for a large config takes seconds. */
static bool check_posted(const Loader *loader) {
    const WeightSource *source = loader->source;
    Survey survey = {loader, ARENA_NEW(&loader->run->scratch, bool, source->n_tensors)};
    if (!survey.is_known || !params_visit(loader->model, survey_param, &survey))
        return false;
    for (size_t i = 0; i < source->n_tensors; i++) {
        if (survey.is_known[i])
            continue;
        const char *name = survey.nearest.word = source->tensors[i].name;
        params_visit(loader->model, survey_param, &survey);
        char fault[256];
        if (strstr(name, "coder.norm.") && !loader->model->arch.norm.is_final)
            snprintf(fault, sizeof fault,
                     "is of a norm that this config lacks. Set \"final_norm\": true");
        else
            snprintf(fault, sizeof fault,
                     "is not a parameter of this config. The nearest name is `%s`",
                     survey.nearest.best);
        return refuse(loader, &source->tensors[i], "unknown_weight", fault, "");
    }
    return true;
}

bool weights_seed(Run *run, Arena *arena, Model *model, uint32_t seed, const WeightSource *source) {
    Random random;
    random_seed(&random, seed);
    Loader loader = {run, arena, model, source, &random};
    return check_posted(&loader) && fill(&loader);
}
