/*
 * transformers' MarianTokenizer, which has no tokenizer.json and runs SentencePiece itself, so this
 * follows SentencePiece's own normalizing and offsets. Each language has a model of its own, and
 * vocab.json gives the pieces their ids. With `separate_vocabs`, the target's ids are in
 * target_vocab.json, and it is a second Tokenizer.
 */
#include "core/text/formats/folder.h"
#include "core/text/formats/sentencepiece.h"

size_t marian_code_size(Text text) {
    const char *end =
        text_has_prefix(text, text_of(">>")) ? memmem(text.data, text.size, "<<", 2) : NULL;
    return end ? (size_t)(end - text.data) + 2 : 0;
}

/* What the start of `rest` becomes, and how many bytes that uses. */
static size_t normalize_start(const Charsmap *map, Text rest, Text *result) {
    size_t size = charsmap_find(map, rest, true, result);
    if (size > 0)
        return size;
    *result = text_slice(rest, 0, utf8_size(*rest.data));
    return result->size;
}

static bool ends_with_marker(const Builder *builder, Text marker) {
    return builder->size >= marker.size &&
           text_equals((Text){builder->data + builder->size - marker.size, marker.size}, marker);
}

/* Applies the rules, starts each word with one marker, and drops all other spaces. */
static AlignedText rewrite_sentence(const EncodeStep *step, AlignedText source, Builder *builder) {
    Text marker = text_of(SPACE_MARKER);
    bool is_after_space = true;
    for (size_t at = 0, size; at < source.text.size && workspace_continue(builder->ws);
         at += size) {
        Text text;
        size =
            normalize_start(step->charsmap, text_slice(source.text, at, source.text.size), &text);
        if (builder->size == 0 && !text_equals(text, text_of(" ")))
            builder_put_text(builder, marker, source.spans[at]);
        while (is_after_space && text.size > 0 && *text.data == ' ')
            text = text_slice(text, 1, text.size);
        for (size_t i = 0; i < text.size; i++) {
            is_after_space = text.data[i] == ' ';
            builder_put_text(builder, is_after_space ? marker : text_slice(text, i, i + 1),
                             source.spans[at]);
        }
    }
    uint32_t end = source.spans[source.text.size - 1].end;
    while (ends_with_marker(builder, marker)) {
        builder->size -= marker.size;
        end = builder->spans[builder->size].start;
    }
    /* SentencePiece's offsets leave no gaps: a piece reaches to where the next one starts. */
    for (size_t i = 0; i < builder->size; i++)
        builder->spans[i].end = i + 1 < builder->size ? builder->spans[i + 1].start : end;
    return builder_result(builder);
}

/* Ids come from the vocabulary that the language's model has already, not from the file. */
static void read_language(const Folder *folder, const char *name, Language *language) {
    Section file = {.loader = folder->loader, .name = folder_path_of(folder, name)};
    SpmModel spm = sentencepiece_read(file);
    if (spm.unusual || spm.algorithm != SPM_UNIGRAM)
        section_refuse(file, "%s", spm.unusual ? spm.unusual : "a `model_type` other than unigram");
    Entry *pieces = ARENA_NEW(&file.loader->run->scratch, Entry, spm.n_pieces);
    double *scores = ARENA_NEW(file.loader->arena, double, spm.n_pieces);
    if (!pieces || !scores)
        return;
    size_t n_pieces = 0;
    for (size_t id = 0; id < spm.n_pieces; id++) {
        SpmPiece piece = spm.pieces[id];
        if (piece.type == SPM_USER_DEFINED || piece.type == SPM_BYTE)
            section_refuse(file,
                           piece.type == SPM_BYTE ? "`byte_fallback`" : "`user_defined_symbols`");
        scores[id] = piece.score;
        if (piece.type == SPM_NORMAL) /* no text matches <s> and its like */
            pieces[n_pieces++] = (Entry){piece.text, (int32_t)id};
    }
    language->model.unigram.is_single_precision = true;
    unigram_build(&language->model, file, pieces, n_pieces, scores);
    steps_add(file, &language->pre_tokenizer,
              (EncodeStep){rewrite_sentence, .charsmap = charsmap_read(file, spm.charsmap)});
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
        if (tokenizer_is_special(tokenizer, added_find(&tokenizer->added, *token))) {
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

void marian_finish(const Folder *folder, Tokenizer *tokenizer) {
    Section settings = folder->settings;
    if (json_object_size(section_get(settings, "sp_model_kwargs")) > 0)
        section_refuse(settings, "`sp_model_kwargs`");
    if (section_flag(settings, "split_special_tokens", false))
        section_refuse(settings, "`split_special_tokens` with MarianTokenizer");
    for (size_t i = 0; i < tokenizer->added.n_tokens; i++)
        if (tokenizer->added.tokens[i].is_single_word) /* it means something else to this class */
            section_refuse(settings,
                           "`single_word` in `added_tokens_decoder` with MarianTokenizer");
    tokenizer->has_target_vocabulary = section_flag(settings, "separate_vocabs", false);
    tokenizer->max_length = 512; /* unless the settings say otherwise */
    Language *source = &tokenizer->source, *target = ARENA_NEW(folder->loader->arena, Language, 1);
    int32_t eos;
    if (!target || !special_tokens_frame(folder, tokenizer, EOS, &eos))
        return;
    tokenizer->post = post_processor_after_both(eos);
    *target = *source;
    tokenizer->marian_target = target;
    read_language(folder, folder->is_target ? "target.spm" : "source.spm", source);
    read_language(folder, "target.spm", target);
    Text marker = tokenizer->spelling.space_marker = text_of(SPACE_MARKER);
    tokenizer->decoder = (Decoder){.steps = {{decode_specials, .tokenizer = tokenizer},
                                             decode_literal(marker, text_of(" ")),
                                             {decode_trimmed}},
                                   .n_steps = 3};
}
