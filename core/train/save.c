#include "core/train/save.h"

#include "core/base/size.h"
#include "core/families/trained.h"
#include "core/io/json_value.h"
#include "core/io/safetensors.h"

typedef struct {
    Run *run;
    StoredTensor *tensors; /* with room for one a slice */
    size_t n_tensors;
} Export;

/* Q, K and V meet in one tensor. */
static const StoredTensor *tensor_for(Export *export, const WeightSlice *slice) {
    for (size_t i = export->n_tensors; i-- > 0;)
        if (strcmp(export->tensors[i].name, slice->name) == 0)
            return &export->tensors[i];
    Arena *scratch = &export->run->scratch;
    StoredTensor tensor = {arena_copy(scratch, slice->name, strlen(slice->name)),
                           .dtype = DTYPE_F32, .shape = slice->shape};
    if (!(tensor.data = ARENA_NEW(scratch, float, shape_count(&slice->shape))))
        return NULL;
    export->tensors[export->n_tensors] = tensor;
    return &export->tensors[export->n_tensors++];
}

static bool export_param(Export *export, const Arch *arch, const Param *param,
                         const float *values) {
    WeightSlice slice;
    if (!weights_locate(TORCH_TENSORS, arch, param, &slice))
        return error_set(&export->run->error, ERROR_INTERNAL, "unnamed_parameter", NULL,
                         "The parameter of role %d has no name to be saved under.", param->role);
    const StoredTensor *tensor = tensor_for(export, &slice);
    if (!tensor)
        return false;
    float *first = (float *)tensor->data + slice.first;
    for (size_t i = 0; i < param->n_rows; i++)
        for (size_t j = 0; j < param->n_cols; j++)
            first[i * slice.row_stride + j * slice.col_stride] = *values++;
    return true;
}

static OutputFile lay_out_weights(Run *run, const char *path, const TrainedModel *model) {
    const Trainable *trainable = model->trainable;
    Export export = {run, ARENA_NEW(&run->scratch, StoredTensor, trainable->n_slices)};
    for (size_t i = 0; i < trainable->n_slices && run_ok(run); i++)
        export_param(&export, &trainable->model->arch, &trainable->slices[i].param,
                     model->values + trainable->slices[i].first);
    /* What safetensors.torch writes, and transformers asks for. */
    json_t *metadata = json_pack("{s:s}", "format", "pt");
    if (!metadata)
        error_no_memory(&run->error);
    OutputFile file = safetensors_lay_out(run, path, export.tensors, export.n_tensors, metadata);
    json_decref(metadata);
    return file;
}

bool save_model(Run *run, const char *folder, const TrainedModel *model) {
    ArenaMark mark = arena_mark(&run->scratch);
    json_t *document = trained_write_config(model->config);
    /* Fifteen digits write 0.1 as 0.1, and give back whatever a user typed. */
    Text config[] = {
        json_value_print(&run->scratch, document, JSON_INDENT(2) | JSON_REAL_PRECISION(15)),
        text_of("\n")};
    json_decref(document);
    Path target_path = path_join(folder, TRAINED_TARGET_TOKENIZER);
    Path tokenizer_path = path_join(folder, TRAINED_TOKENIZER);
    Path weights_path = path_join(folder, CHECKPOINT_WEIGHTS);
    Path config_path = path_join(folder, TRAINED_CONFIG);
    Text target = model->target_tokenizer.data ? model->target_tokenizer : model->tokenizer;
    enum { TARGET_TOKENIZER, TOKENIZER, WEIGHTS, CONFIG, N_FILES };
    OutputFile files[N_FILES] = {
        [TARGET_TOKENIZER] = {target_path.text, &target, 1},
        [TOKENIZER] = {tokenizer_path.text, &model->tokenizer, 1},
        [WEIGHTS] = lay_out_weights(run, weights_path.text, model),
        [CONFIG] = {config_path.text, config, COUNT_OF(config)},
    };
    bool has_two_tables = model->trainable->model->arch.target_vocab_size > 0;
    size_t first = has_two_tables ? TARGET_TOKENIZER : TOKENIZER;
    bool is_same_model = run_ok(run) && (has_two_tables || !file_exists(target_path.text));
    for (size_t i = first; is_same_model && i < N_FILES; i++)
        is_same_model = i == WEIGHTS || output_is_unchanged(&files[i]);
    const char *stale[] = {config_path.text, target_path.text};
    bool ok = run_ok(run) && output_replace(files + first, N_FILES - first, stale,
                                            is_same_model ? 0 : COUNT_OF(stale), &run->error);
    arena_release(&run->scratch, mark);
    return ok;
}
