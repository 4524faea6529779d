#include "core/train/design.h"

#include "core/base/size.h"
#include "core/families/trained.h"
#include "core/io/file.h"
#include "core/io/json_value.h"

static bool is_given(const Design *design, const char *field) {
    return json_value_member(design->given, field) != NULL;
}

/* Takes over `document`, which is NULL after an error. */
static bool take(Run *run, json_t *document, Design *design) {
    json_decref(design->given);
    if (!(design->given = document))
        return false;
    if (trained_is_config(document))
        return trained_read_config(run, document, &design->config);
    return fields_read(run, PATH_KEY(NULL, "config"), document, TORCH_FIELDS, &design->config);
}

bool design_read(Run *run, const char *argument, Design *design) {
    argument = argument ? argument : "{}";
    bool is_inline = argument[strspn(argument, " \t\r\n")] == '{';
    json_t *document =
        is_inline ? json_value_parse(text_of(argument), JSON_REJECT_DUPLICATES, &run->error)
                  : file_read_json(argument, &run->error);
    if (take(run, document, design))
        return true;
    error_add_context(&run->error, "--config");
    return false;
}

/* The first field that `asked` was given, and that `stored` has otherwise. */
static const char *find_change(const Design *asked, const json_t *stored, Error *error) {
    json_t *written = fields_write(TORCH_FIELDS, &asked->config);
    const char *change = NULL;
    for (const Field *field = TORCH_FIELDS; written && field->name && !change; field++)
        if (is_given(asked, field->name) && !json_equal(json_object_get(written, field->name),
                                                        json_object_get(stored, field->name)))
            change = field->name;
    if (!written)
        error_no_memory(error);
    json_decref(written);
    return change;
}

bool design_restore(Run *run, Design *design, Text stored) {
    json_t *document = json_value_parse(stored, 0, &run->error);
    const char *change = document ? find_change(design, document, &run->error) : NULL;
    if (change)
        run_invalid(run, "changed_setting", NULL,
                    "`%s` in --config is not what this run began with. Leave it out to resume, or "
                    "start again with --overwrite.",
                    change);
    return take(run, document, design) && run_ok(run);
}

static bool refuse_both(Run *run, const char *field) {
    return run_invalid(run, "conflicting_fields", NULL,
                       "--%s and `%s` in --config are one setting, and they differ. Keep one.",
                       field, field);
}

bool design_meet_recipe(Run *run, Design *design, ArchKind kind, Recipe *recipe) {
    TorchConfig *config = &design->config;
    if (config->architecture != FIELD_UNSET && config->architecture != (int)kind)
        return run_invalid(run, "invalid_config", NULL,
                           "`architecture` in --config is \"%s\", but --source and --target train "
                           "an \"encoder-decoder\", and --text a \"decoder\". Leave it out.",
                           ARCH_KIND_NAMES[config->architecture]);
    config->architecture = (int)kind;
    if (is_given(design, "dropout")) {
        if (recipe->dropout != RECIPE_AUTO_REAL && recipe->dropout != config->dropout)
            return refuse_both(run, "dropout");
        if ((recipe->dropout = config->dropout) >= 1)
            return run_invalid(run, "invalid_config", NULL,
                               "A `dropout` of 1 leaves nothing to learn from. Try 0.1.");
    }
    size_t seed = (uint32_t)config->seed;
    if (recipe->seed == RECIPE_AUTO)
        recipe->seed = seed;
    else if (is_given(design, "seed") && recipe->seed != seed)
        return refuse_both(run, "seed");
    config->seed = (int64_t)recipe->seed;
    if (recipe->vocab_size == RECIPE_AUTO && config->vocab_size >= 0)
        recipe->vocab_size = (size_t)config->vocab_size;
    recipe->separates_vocabularies |=
        kind == ARCH_ENCODER_DECODER && config->target_vocab_size >= 0;
    return true;
}

static void choose(int64_t *field, size_t value) {
    if (*field == FIELD_UNSET)
        *field = (int64_t)value;
}

static void choose_sizes(Design *design, const Scale *scale) {
    TorchConfig *config = &design->config;
    if (config->heads != FIELD_UNSET)
        choose(&config->d_model, size_round_up(scale->d_model, (size_t)config->heads));
    choose(&config->d_model, scale->d_model);
    size_t n_heads = config->d_model >= 256 ? 8 : 4;
    while ((size_t)config->d_model % n_heads != 0)
        n_heads--;
    choose(&config->heads, n_heads);
    choose(&config->layers, scale->n_layers);
    choose(&config->d_ff, 4 * (size_t)config->d_model);
    if (!is_given(design, "norm"))
        config->norm = NORM_BEFORE;
}

static bool fit_table(Run *run, int64_t *n_rows, const char *field, const Vocabulary *vocabulary) {
    size_t n_ids = tokenizer_size(vocabulary->tokenizer);
    choose(n_rows, n_ids);
    return (size_t)*n_rows >= n_ids ||
           run_invalid(run, "invalid_config", NULL,
                       "`%s` in --config is %lld, but %s has %zu tokens. Leave it out.", field,
                       (long long)*n_rows, vocabulary->name, n_ids);
}

static bool check_reserved(Run *run, const char *field, int64_t id, const Vocabulary *vocabulary) {
    const Tokenizer *tokenizer = vocabulary->tokenizer;
    if (id == NO_ID || (size_t)id >= tokenizer_size(tokenizer) ||
        tokenizer_is_special(tokenizer, (int32_t)id))
        return true;
    Text piece = tokenizer_piece(&run->scratch, tokenizer, (int32_t)id);
    return piece.data &&
           run_invalid(run, "invalid_config", NULL,
                       "`%s` in --config is %lld, which %s uses for the text \"%.40s\". Leave it "
                       "out, or name a special token.",
                       field, (long long)id, vocabulary->name, piece.data);
}

static bool choose_ids(Run *run, Design *design, const Vocabularies *vocabularies) {
    TorchConfig *config = &design->config;
    const Vocabulary *vocabulary = vocabularies_of_decoder(vocabularies);
    SpecialIds ids = vocabulary_find_specials(run, vocabulary);
    if (!is_given(design, "eos_id"))
        config->eos_id = ids.eos;
    if (!is_given(design, "bos_id"))
        config->bos_id = ids.bos == NO_ID ? config->eos_id : ids.bos;
    /* The one pad id is hidden in both stacks, so it must be padding in both vocabularies. */
    if (!is_given(design, "pad_id") &&
        ids.pad == vocabulary_find_specials(run, &vocabularies->source).pad)
        config->pad_id = ids.pad;
    if (config->eos_id == NO_ID)
        return run_invalid(run, "invalid_config", NULL,
                           "%s has no special token such as </s> to end a text with. Name one in "
                           "--config, as `eos_id`.",
                           vocabulary->name);
    if (config->pad_id == config->eos_id || config->pad_id == config->bos_id)
        return run_invalid(run, "invalid_config", NULL,
                           "`pad_id` is %lld, and so is `%s`, but padding is hidden in training. "
                           "Leave both out of --config, or give each a token of its own.",
                           (long long)config->pad_id,
                           config->pad_id == config->eos_id ? "eos_id" : "bos_id");
    /* Where a vocabulary has no end token, an ordinary one such as a newline may serve. */
    return check_reserved(run, "pad_id", config->pad_id, &vocabularies->source) &&
           check_reserved(run, "pad_id", config->pad_id, vocabulary) &&
           (ids.eos == NO_ID || check_reserved(run, "eos_id", config->eos_id, vocabulary)) &&
           run_ok(run);
}

bool design_complete(Run *run, Design *design, const Scale *scale, const Recipe *recipe,
                     const Vocabularies *vocabularies) {
    TorchConfig *config = &design->config;
    if (!is_given(design, "preset"))
        choose_sizes(design, scale);
    config->scale_embeddings = config->scale_embeddings != false;
    /* A reversible stack's output is twice as wide as its table. */
    if (config->reversible != true)
        config->tie_embeddings = config->tie_embeddings != false;
    return fit_table(run, &config->vocab_size, "vocab_size", &vocabularies->source) &&
           (!recipe->separates_vocabularies ||
            fit_table(run, &config->target_vocab_size, "target_vocab_size",
                      &vocabularies->target)) &&
           choose_ids(run, design, vocabularies) &&
           torch_resolve(config, &design->arch, &run->kept, &run->error);
}

void design_free(Design *design) {
    json_decref(design->given);
}
