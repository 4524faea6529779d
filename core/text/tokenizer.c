/*
 * Loading a tokenizer, and what it knows of its ids. Every format becomes a tokenizer.json first,
 * so that one reader checks them all. The tables live in the tokenizer's own arena.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "core/io/json_value.h"
#include "core/text/pipeline/pipeline.h"

#define MAIN_FILE "tokenizer.json"

bool tokenizer_exists(const char *folder) {
    return file_exists(path_join(folder, MAIN_FILE).text) || legacy_exists(folder);
}

json_t *tokenizer_read_file(const Loader *loader, const char *folder, const char *name) {
    Path path = path_join(folder, name);
    if (!run_ok(loader->run) || !file_exists(path.text))
        return NULL;
    json_t *json = file_read_json(path.text, &loader->run->error);
    if (!json || json_is_object(json))
        return json;
    section_reject((Section){loader, json, path.text}, "it must hold a JSON object");
    json_decref(json);
    return NULL;
}

/* sentence-transformers can lower the case ahead of the tokenizer. */
static void read_sentence_config(Tokenizer *tokenizer, const Loader *loader, const char *folder) {
    static const char name[] = "sentence_bert_config.json";
    Path path = path_join(folder, name);
    Section section = {loader, tokenizer_read_file(loader, folder, name), path.text};
    if (section_flag(section, "do_lower_case", false))
        steps_add(section, &tokenizer->normalizer,
                  (EncodeStep){rewrite_chars, .map = map_to_lowercase});
    json_decref(section.json);
}

/* transformers writes "no limit" as 10^30. */
static void read_max_length(Tokenizer *tokenizer, const Loader *loader, const char *folder) {
    Section settings = {loader, tokenizer_read_file(loader, folder, "tokenizer_config.json")};
    const char *key = section_get(settings, "model_max_length") ? "model_max_length" : "max_len";
    double length = json_number_value(section_get(settings, key));
    tokenizer->max_length = length >= 1 && length <= INT32_MAX ? (size_t)length : 0;
    json_decref(settings.json);
}

static size_t count_ids(const Tokenizer *tokenizer) {
    size_t size = tokenizer->source.model.vocab.n_ids;
    for (size_t i = 0; i < tokenizer->added.n_tokens; i++)
        size = size_max(size, (size_t)tokenizer->added.tokens[i].id + 1);
    for (size_t i = 0; i < COUNT_OF(tokenizer->post.templates); i++)
        for (size_t j = 0; j < tokenizer->post.templates[i].n_slots; j++)
            size = size_max(size, (size_t)tokenizer->post.templates[i].slots[j].id + 1);
    return size;
}

/* "truncation" and "padding" are what the last user of the file chose; a request chooses anew. */
static void read_document(Tokenizer *tokenizer, Section document) {
    section_choice(document, "version", (const char *[]){"1.0", NULL}, 0);
    stage_read(&NORMALIZER_STAGE, document, &tokenizer->normalizer);
    stage_read(&PRE_TOKENIZER_STAGE, document, &tokenizer->source.pre_tokenizer);
    subword_model_read(&tokenizer->source.model, document);
    post_processor_read(&tokenizer->post, document);
    decoder_read(&tokenizer->decoder, document);
    added_read(&tokenizer->added, document, &tokenizer->source.model.vocab, &tokenizer->normalizer);
    tokenizer->size = count_ids(tokenizer);
}

static void read_folder(Tokenizer *tokenizer, const Loader *loader, const char *folder) {
    read_sentence_config(tokenizer, loader, folder);
    read_max_length(tokenizer, loader, folder);
    const char *name = MAIN_FILE;
    json_t *document = tokenizer_read_file(loader, folder, name);
    bool is_legacy = !document;
    if (is_legacy && run_ok(loader->run))
        document = legacy_translate(loader, folder, &name);
    if (run_ok(loader->run)) {
        read_document(tokenizer, (Section){loader, document, ""});
        if (!run_ok(loader->run))
            error_add_context(&loader->run->error, "%s", path_join(folder, name).text);
    }
    json_decref(document);
    if (is_legacy && run_ok(loader->run) && marian_exists(folder))
        marian_read(tokenizer, loader, folder);
}

static void read_text(Tokenizer *tokenizer, const Loader *loader, Text json, const char *name) {
    Error *error = &loader->run->error;
    Section section = {loader, json_value_parse(json, JSON_ALLOW_NUL, error), ""};
    if (section.json && !json_is_object(section.json))
        section_reject(section, "it must hold a JSON object");
    if (section_ok(section))
        read_document(tokenizer, section);
    if (!section_ok(section))
        error_add_context(error, "%s", name);
    json_decref(section.json);
}

/* From `json` if there is any, else from the folder at `path`. */
static Tokenizer *create(const Text *json, const char *path, Error *error) {
    Tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer) {
        error_no_memory(error);
        return NULL;
    }
    Run run;
    run_start(&run, NULL);
    tokenizer->arena.error = &run.error;
    Loader loader = {.run = &run,
                     .arena = &tokenizer->arena,
                     .regexes = &tokenizer->regexes,
                     .spelling = &tokenizer->spelling};
    if (json)
        read_text(tokenizer, &loader, *json, path);
    else
        read_folder(tokenizer, &loader, path);
    tokenizer->arena.error = NULL;
    if (!run_ok(&run)) {
        error_pass_on(error, &run.error);
        tokenizer_free(tokenizer);
        tokenizer = NULL;
    }
    run_finish(&run);
    malloc_trim(0); /* the parsed JSON took many times the room of the tables */
    return tokenizer;
}

Tokenizer *tokenizer_load(const char *folder, Error *error) {
    return create(NULL, folder, error);
}

Tokenizer *tokenizer_parse(Text json, const char *name, Error *error) {
    return create(&json, name, error);
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    regex_free_all(tokenizer->regexes);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

size_t tokenizer_size(const Tokenizer *tokenizer) {
    return tokenizer->size;
}

size_t tokenizer_max_length(const Tokenizer *tokenizer) {
    return tokenizer->max_length;
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id) {
    const AddedToken *token = added_by_id(&tokenizer->added, id);
    return token && token->is_special;
}

typedef struct {
    char text[64];
} Quote;

static Quote quote(Text token) {
    Quote out = {"no token"};
    if (token.data)
        snprintf(out.text, sizeof out.text, "\"%.*s\"", (int)size_min(token.size, 60), token.data);
    return out;
}

static Text token_of(const Tokenizer *tokenizer, int32_t id) {
    const AddedToken *added = added_by_id(&tokenizer->added, id);
    return added ? added->content : vocab_text(&tokenizer->source.model.vocab, id);
}

Difference tokenizer_compare(const Tokenizer *one, const Tokenizer *other) {
    Difference difference = {""};
    for (int32_t id = 0; (size_t)id < size_max(one->size, other->size); id++) {
        Text a = token_of(one, id), b = token_of(other, id);
        if (a.data && b.data ? text_equals(a, b) : a.data == b.data)
            continue;
        snprintf(difference.text, sizeof difference.text, "id %d is %s in one and %s in the other",
                 id, quote(a).text, quote(b).text);
        break;
    }
    return difference;
}
