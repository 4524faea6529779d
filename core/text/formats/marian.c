/*
 * transformers' MarianTokenizer, which has no tokenizer.json. Each language has a SentencePiece
 * model of its own, and vocab.json gives the pieces their ids.
 */
#include "core/io/file.h"
#include "core/text/formats/sentencepiece.h"
#include "core/text/pipeline/pipeline.h"

bool marian_exists(const char *folder) {
    return file_exists(path_join(folder, "source.spm").text);
}

size_t marian_code_size(Text text) {
    const char *end =
        text_has_prefix(text, text_of(">>")) ? memmem(text.data, text.size, "<<", 2) : NULL;
    return end ? (size_t)(end - text.data) + 2 : 0;
}

static bool is_source_piece(const Tokenizer *tokenizer, Text token) {
    const Trie *trie = &tokenizer->source.model.unigram.trie;
    uint32_t node = trie_walk(trie, token);
    return node != TRIE_NONE && trie->ids[node] >= 0;
}

/*
 * transformers puts a space after each special token, and has the source's model decode what lies
 * between them, which drops the marker that a stretch starts with if it knows the piece.
 */
static size_t decode_specials(Workspace *ws, const DecodeStep *step, Text *tokens,
                              size_t n_tokens) {
    const Tokenizer *tokenizer = step->tokenizer;
    Text marker = text_of(SPACE_MARKER);
    bool is_at_start = true;
    for (Text *token = tokens; token < tokens + n_tokens && workspace_continue(ws); token++) {
        if (tokenizer_is_special(tokenizer, vocab_find(&tokenizer->source.model.vocab, *token))) {
            *token = decoder_join(ws, (Text[]){*token, text_of(" ")}, 2, text_of(""));
            is_at_start = true;
        } else if (is_at_start) {
            if (text_has_prefix(*token, marker) && is_source_piece(tokenizer, *token))
                *token = text_slice(*token, marker.size, token->size);
            is_at_start = token->size == 0;
        }
    }
    return n_tokens;
}

static size_t decode_trimmed(Workspace *ws, const DecodeStep *step, Text *tokens, size_t n_tokens) {
    (void)step;
    Text text = decoder_join(ws, tokens, n_tokens, text_of(""));
    size_t start = spaces_after(text, 0);
    tokens[0] = text_slice(text, start, spaces_before(text, text.size, start));
    return 1;
}

void marian_read(Tokenizer *tokenizer, const Loader *loader, const char *folder) {
    Language *source = &tokenizer->source, *target = ARENA_NEW(loader->arena, Language, 1);
    if (!target)
        return;
    *target = *source;
    tokenizer->marian_target = target;
    sentencepiece_read(loader, path_join(folder, "source.spm").text, &source->pre_tokenizer,
                       &source->model);
    sentencepiece_read(loader, path_join(folder, "target.spm").text, &target->pre_tokenizer,
                       &target->model);
    Text marker = tokenizer->spelling.space_marker = text_of(SPACE_MARKER);
    tokenizer->decoder = (Decoder){.steps = {{decode_specials, .tokenizer = tokenizer},
                                             decode_literal(marker, text_of(" ")),
                                             {decode_trimmed}},
                                   .n_steps = 3};
}
