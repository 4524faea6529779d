#include "core/families/trained.h"

#include "core/io/file.h"
#include "core/io/json_value.h"

#define TYPE_KEY "model_type"
#define VERSION_KEY "format_version"

bool trained_is_config(const json_t *document) {
    const char *type = json_string_value(json_object_get(document, TYPE_KEY));
    return type && strcmp(type, TRAINED_MODEL_TYPE) == 0;
}

/* Before any other field, since a newer format's may be unknown here. */
static bool check_version(Run *run, const json_t *document) {
    json_int_t version = json_integer_value(json_object_get(document, VERSION_KEY));
    if (version < 1)
        return run_invalid(run, "invalid_config", NULL,
                           "`" VERSION_KEY "` must be a positive integer. Restore the file that "
                           "`attnd train` wrote.");
    if (version > TRAINED_FORMAT_VERSION)
        return run_invalid(run, "unsupported_model", NULL,
                           "`" VERSION_KEY "` is %lld, and this attnd reads up to %d. A newer "
                           "attnd trained this model: upgrade to serve it.",
                           version, TRAINED_FORMAT_VERSION);
    return true;
}

bool trained_read_config(Run *run, const json_t *document, TorchConfig *config) {
    typedef struct {
        TorchConfig config;
        const json_t *checked;
    } Document;
    static const Field fields[] = {
        {TYPE_KEY, FIELD_ANY, offsetof(Document, checked)},
        {VERSION_KEY, FIELD_ANY, offsetof(Document, checked)},
        {NULL, FIELD_GROUP, offsetof(Document, config), .fields = TORCH_FIELDS},
        {0},
    };
    Document read;
    if (!check_version(run, document) || !fields_read(run, NULL, document, fields, &read))
        return false;
    *config = read.config;
    return true;
}

json_t *trained_write_config(const TorchConfig *config) {
    json_t *document =
        json_pack("{s:s,s:i}", TYPE_KEY, TRAINED_MODEL_TYPE, VERSION_KEY, TRAINED_FORMAT_VERSION);
    json_t *fields = fields_write(TORCH_FIELDS, config);
    json_object_del(fields, "preset"); /* it has had its say */
    if (json_object_update_new(document, fields) == 0)
        return document;
    json_decref(document);
    return NULL;
}

static bool read_arch(Run *run, const char *path, const json_t *document, Model *model) {
    TorchConfig config;
    model->family = TRAINED_MODEL_TYPE;
    if (trained_read_config(run, document, &config) &&
        torch_resolve(&config, &model->arch, &model->memory, &run->error))
        return true;
    error_add_context(&run->error, "%s", path);
    return false;
}

/* Closes the checkpoint, which is NULL if it could not be opened. */
static bool read_weights(Run *run, Checkpoint *checkpoint, Model *model) {
    if (!checkpoint)
        return false;
    WeightSource source = {.tables = {TORCH_TENSORS}, .is_exact = true};
    source.tensors = checkpoint_tensors(checkpoint, &source.n_tensors);
    bool ok = weights_load(run, &model->memory, model, &source);
    checkpoint_close(checkpoint);
    return ok;
}

static bool read_target_tokenizer(Run *run, const char *path, Model *model) {
    Text json = file_read(path, &run->scratch);
    if (!json.data || !(model->target_tokenizer = tokenizer_parse(json, path, &run->error)))
        return false;
    if (!model->tokenizer)
        return run_invalid(run, "invalid_config", NULL,
                           "%s has no " TRAINED_TOKENIZER " beside it. Copy the whole folder.",
                           path);
    Difference difference = tokenizer_compare(model->tokenizer, model->target_tokenizer);
    return model->arch.target_vocab_size || !*difference.text ||
           run_invalid(run, "invalid_config", NULL,
                       "%s cannot share this model's one embedding table with " TRAINED_TOKENIZER
                       ": %s. Remove it if it belongs to another model.",
                       path, difference.text);
}

/* Training read its tokenizer.json alone, whatever transformers makes of the files beside it. */
static Tokenizer *read_source_tokenizer(Run *run, const char *folder) {
    Path path = path_join(folder, TRAINED_TOKENIZER);
    if (!file_exists(path.text))
        return tokenizer_load(folder, &run->error);
    Text json = file_read(path.text, &run->scratch);
    return json.data ? tokenizer_parse(text_skip_bom(json), path.text, &run->error) : NULL;
}

static bool read_tokenizers(Run *run, const char *folder, Model *model) {
    if (tokenizer_exists(folder) && !(model->tokenizer = read_source_tokenizer(run, folder)))
        return false;
    /* With the source's in its place, the decoder's ids would come out as the wrong words. */
    bool is_needed = model->tokenizer && model->arch.target_vocab_size;
    Path path = path_join(folder, TRAINED_TARGET_TOKENIZER);
    return !(is_needed || file_exists(path.text)) || read_target_tokenizer(run, path.text, model);
}

bool trained_read_folder(Run *run, const char *folder, const json_t *document, Model *model) {
    return read_arch(run, path_join(folder, TRAINED_CONFIG).text, document, model) &&
           read_tokenizers(run, folder, model) &&
           read_weights(run, checkpoint_open(folder, &run->error), model);
}

bool trained_read_embedded(Run *run, const EmbeddedFolder *folder, Model *model) {
    Error *error = &run->error;
    json_t *document = json_value_parse(folder->config, 0, error);
    bool ok = document && read_arch(run, TRAINED_CONFIG, document, model) &&
              (model->tokenizer = tokenizer_parse(folder->tokenizer, TRAINED_TOKENIZER, error)) &&
              read_weights(run, checkpoint_open_embedded(folder->weights, error), model);
    model->generation = generation_settings_of_arch(&model->arch);
    json_decref(document);
    return ok;
}
