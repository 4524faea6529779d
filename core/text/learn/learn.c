/*
 * The pipeline is Llama 2's, which gives back every space: one is put before the text, each becomes
 * a visible marker, and decoding takes the first away again. Case is kept. Text is put in NFC,
 * as a corpus is, so that a prompt in another normal form meets the same tokens.
 */
#include "core/text/learn/learn.h"

#include <stdio.h>

#include "core/io/json_value.h"
#include "core/text/learn/merges.h"
#include "core/text/pipeline/pipeline.h"

enum { N_BYTES = 256, LEAST_SIZE_WITH_BYTES = 4 * N_BYTES };

static const char *const SPECIALS[] = {[LEARNED_PAD] = "<pad>",
                                       [LEARNED_BOS] = "<bos>",
                                       [LEARNED_EOS] = "<eos>",
                                       [LEARNED_UNKNOWN] = "<unk>"};

/* Letters, digits and other signs never share a token. A word takes the space before it. */
#define WORDS(digits)                                                                     \
    SPACE_MARKER "?(?:[\\p{L}\\p{M}]+|" digits "|[^" SPACE_MARKER "\\p{L}\\p{M}\\p{N}]+)" \
                 "|" SPACE_MARKER "+(?![^" SPACE_MARKER "])"

/* The builders below return NULL when memory runs out, and json_pack passes that on. */

static json_t *replace(const char *from, const char *to) {
    return json_pack("{s:s,s:{s:s},s:s}", "type", "Replace", "pattern", "String", from, "content",
                     to);
}

static json_t *normalizer(void) {
    return json_pack("{s:s,s:[{s:s},{s:s,s:s},o]}", "type", "Sequence", "normalizers", "type",
                     "NFC", "type", "Prepend", "prepend", SPACE_MARKER, replace(" ", SPACE_MARKER));
}

static json_t *pre_tokenizer(const LearnOptions *options) {
    return json_pack("{s:s,s:{s:s},s:s,s:b}", "type", "Split", "pattern", "Regex",
                     options->isolates_digits ? WORDS("\\p{N}") : WORDS("\\p{N}+"), "behavior",
                     "Isolated", "invert", false);
}

static json_t *decoder(void) {
    return json_pack("{s:s,s:[o,{s:s},{s:s},{s:s,s:s,s:i,s:i}]}", "type", "Sequence", "decoders",
                     replace(SPACE_MARKER, " "), "type", "ByteFallback", "type", "Fuse", "type",
                     "Strip", "content", " ", "start", 1, "stop", 0);
}

static json_t *slot(const char *kind, const char *name) {
    return json_pack("{s:{s:s,s:i}}", kind, "id", name, "type_id", 0);
}

static json_t *post_processor(const LearnOptions *options) {
    int id = options->is_language_model ? LEARNED_BOS : LEARNED_EOS;
    const char *name = SPECIALS[id];
    json_t *mark = slot("SpecialToken", name);
    json_t *a = slot("Sequence", "A"), *b = slot("Sequence", "B");
    bool is_first = options->is_language_model;
    json_t *part = json_pack(
        "{s:s,s:o,s:o,s:{s:{s:s,s:[i],s:[s]}}}", "type", "TemplateProcessing", "single",
        is_first ? json_pack("[OO]", mark, a) : json_pack("[OO]", a, mark), "pair",
        is_first ? json_pack("[OOOO]", mark, a, mark, b) : json_pack("[OOOO]", a, mark, b, mark),
        "special_tokens", name, "id", name, "ids", id, "tokens", name);
    json_decref(mark);
    json_decref(a);
    json_decref(b);
    return part;
}

static json_t *added_token(int id) {
    return json_pack("{s:i,s:s,s:b,s:b,s:b,s:b,s:b}", "id", id, "content", SPECIALS[id],
                     "single_word", false, "lstrip", false, "rstrip", false, "normalized", false,
                     "special", true);
}

static bool add_token(json_t *vocab, Text text) {
    json_t *id = json_integer((json_int_t)json_object_size(vocab));
    return json_object_setn_new(vocab, text.data, text.size, id) == 0;
}

static json_t *model(const Pieces *pieces, bool has_bytes) {
    json_t *part = json_pack("{s:s,s:s,s:b,s:b,s:{},s:[]}", "type", "BPE", "unk_token",
                             SPECIALS[LEARNED_UNKNOWN], "fuse_unk", false, "byte_fallback",
                             has_bytes, "vocab", "merges");
    json_t *vocab = json_object_get(part, "vocab"), *merges = json_object_get(part, "merges");
    bool ok = true;
    for (size_t i = 0; i < N_LEARNED_SPECIALS; i++)
        ok = ok && add_token(vocab, text_of(SPECIALS[i]));
    for (unsigned byte = 0; has_bytes && byte < N_BYTES; byte++) {
        char name[sizeof "<0x00>"];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        ok = ok && add_token(vocab, text_of(name));
    }
    for (size_t i = 0; i < pieces->count; i++)
        ok = ok && add_token(vocab, pieces->items[i].text);
    for (size_t i = pieces->n_characters; ok && i < pieces->count; i++) {
        Text left = pieces->items[pieces->items[i].left].text;
        Text right = pieces->items[pieces->items[i].right].text;
        ok = json_array_append_new(merges, json_sprintf("%.*s %.*s", (int)left.size, left.data,
                                                        (int)right.size, right.data)) == 0;
    }
    if (ok)
        return part;
    json_decref(part);
    return NULL;
}

static Text write_document(Arena *arena, const LearnOptions *options, const Pieces *pieces,
                           bool has_bytes) {
    json_t *document =
        json_pack("{s:s,s:[oooo],s:o,s:o,s:o,s:o,s:o}", "version", "1.0", "added_tokens",
                  added_token(LEARNED_PAD), added_token(LEARNED_BOS), added_token(LEARNED_EOS),
                  added_token(LEARNED_UNKNOWN), "normalizer", normalizer(), "pre_tokenizer",
                  pre_tokenizer(options), "post_processor", post_processor(options), "decoder",
                  decoder(), "model", model(pieces, has_bytes));
    Text text = json_value_print(arena, document, JSON_INDENT(1));
    json_decref(document);
    return text;
}

static void take_word(void *words, AlignedText word) {
    counter_add(words, word.text, 1);
}

static void count_words_of(Run *run, const Tokenizer *tokenizer, Text line, Counter *words) {
    ArenaMark mark = arena_mark(&run->scratch);
    Workspace ws = workspace_start(run, line.size);
    Builder builders[2] = {0};
    Splitter splitter = {.ws = &ws,
                         .steps = &tokenizer->source.pre_tokenizer,
                         .take_word = take_word,
                         .context = words};
    steps_split(&splitter,
                steps_normalize(&ws, &tokenizer->normalizer, aligned_start(&ws, line), builders));
    arena_release(&run->scratch, mark);
}

/* By the very pipeline that will be written, so that learning and encoding see the same words. */
static void count_words(Run *run, const Passages *passages, size_t n_passages,
                        const LearnOptions *options, Counter *words) {
    Text empty = write_document(words->arena, options, &(Pieces){0}, false);
    Tokenizer *tokenizer =
        empty.data ? tokenizer_parse(empty, "the vocabulary", &run->error) : NULL;
    for (size_t p = 0; tokenizer && p < n_passages; p++)
        for (size_t i = 0; i < passages[p].n_lines && run_continue(run); i++)
            count_words_of(run, tokenizer, passages[p].lines[i], words);
    tokenizer_free(tokenizer);
}

static Text learn_from(Run *run, const Counter *words, const LearnOptions *options) {
    if (words->n_items == 0) {
        run_invalid(run, "empty_corpus", NULL, "There is no text to learn a vocabulary from.");
        return (Text){0};
    }
    Counter characters = merges_count_characters(words);
    size_t least = N_LEARNED_SPECIALS + characters.n_items;
    bool has_bytes = options->vocab_size >= LEAST_SIZE_WITH_BYTES || options->vocab_size < least;
    size_t n_reserved = N_LEARNED_SPECIALS + (has_bytes ? N_BYTES : 0);
    if (options->vocab_size <= n_reserved) {
        run_invalid(run, "vocabulary_too_small", NULL,
                    "A vocabulary of %zu tokens cannot spell this text, which has %zu different "
                    "characters. Allow at least %zu.",
                    options->vocab_size, characters.n_items,
                    size_min(least, N_LEARNED_SPECIALS + N_BYTES + 1));
        return (Text){0};
    }
    size_t max_pieces = size_min(options->vocab_size, MAX_TOKEN_ID + 1) - n_reserved;
    Pieces pieces = merges_learn(run, words, &characters, max_pieces, options->min_count);
    return run_ok(run) ? write_document(&run->kept, options, &pieces, has_bytes) : (Text){0};
}

Text learn_vocabulary(Run *run, const Passages *passages, size_t n_passages,
                      const LearnOptions *options) {
    /* The counter grows while each line's scratch comes and goes, so it needs an arena of its own.
     */
    Arena memory = {.budget = &run->budget, .error = &run->error};
    Counter words = {&memory};
    count_words(run, passages, n_passages, options, &words);
    Text text = learn_from(run, &words, options);
    arena_free(&memory);
    return text;
}
