/*
 * Loading a tokenizer, and what it knows of its ids. Every format becomes a tokenizer.json first,
 * so that one reader checks them all. The tables live in the tokenizer's own arena.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "core/text/formats/folder.h"
#include "core/text/formats/vocab_json.h"

bool tokenizer_exists(const char *folder) {
    return file_exists(path_join(folder, TOKENIZER_FILE).text) || classes_find_vocab_file(folder);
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
void pipeline_read(Tokenizer *tokenizer, Section file) {
    Section document = {.loader = file.loader, .json = file.json, .name = ""};
    section_choice(document, "version", (const char *[]){"1.0", NULL}, 0);
    stage_read(&NORMALIZER_STAGE, document, &tokenizer->normalizer);
    stage_read(&PRE_TOKENIZER_STAGE, document, &tokenizer->source.pre_tokenizer);
    subword_model_read(&tokenizer->source.model, document);
    post_processor_read(&tokenizer->post, document);
    decoder_read(&tokenizer->decoder, document);
    added_read(&tokenizer->added, document, &tokenizer->source.model.vocab, &tokenizer->normalizer);
    if (!section_ok(file))
        error_add_context(&file.loader->run->error, "%s", file.name);
}

static void read_text(Tokenizer *tokenizer, const Loader *loader, Text json, const char *name) {
    Section file = {.loader = loader, .name = name};
    file.json = vocab_json_parse(file, json);
    if (file.json)
        pipeline_read(tokenizer, file);
    json_decref(file.json);
}

/* From `json` if there is any, else from the folder at `path`. */
static Tokenizer *create(const Text *json, const char *path, bool is_target, Error *error) {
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
        folder_read_tokenizer(&loader, path, is_target, tokenizer);
    tokenizer->size = count_ids(tokenizer);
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
    return create(NULL, folder, false, error);
}

bool tokenizer_has_target(const Tokenizer *tokenizer) {
    return tokenizer->has_target_vocabulary;
}

const char *tokenizer_unknown_class(const Tokenizer *tokenizer) {
    return tokenizer->unknown_class;
}

Tokenizer *tokenizer_load_target(const char *folder, Error *error) {
    return create(NULL, folder, true, error);
}

Tokenizer *tokenizer_parse(Text json, const char *name, Error *error) {
    return create(&json, name, false, error);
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

const NamedToken *tokenizer_named_tokens(const Tokenizer *tokenizer) {
    return tokenizer->named_tokens;
}

int32_t tokenizer_named_id(const Tokenizer *tokenizer, const char *name) {
    const NamedToken *token = tokenizer->named_tokens;
    while (token && strcmp(token->name, name) != 0)
        token = token->next;
    if (!token)
        return -1;
    int32_t added = added_find(&tokenizer->added, token->text);
    return added >= 0 ? added : vocab_find(&tokenizer->source.model.vocab, token->text);
}

int32_t tokenizer_unknown_id(const Tokenizer *tokenizer) {
    return tokenizer->source.model.unknown_id;
}

bool tokenizer_marks_words(const Tokenizer *tokenizer) {
    return tokenizer->spelling.is_wordpiece;
}

size_t tokenizer_max_length(const Tokenizer *tokenizer) {
    return tokenizer->max_length;
}

bool tokenizer_truncates_start(const Tokenizer *tokenizer) {
    return tokenizer->truncates_start;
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
