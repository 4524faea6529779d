/*
 * The files that came before tokenizer.json hold a vocabulary and little else. Each becomes the
 * "model" that transformers would convert it to. A NULL result with no error is a lack of memory.
 */
#include <stdlib.h>

#include "core/io/file.h"
#include "core/json/base64.h"
#include "core/text/formats/folder.h"
#include "core/text/formats/sentencepiece.h"
#include "core/text/formats/vocab_json.h"

/* Hands each line, without its ending, to `take`, which returns jansson's status. */
static json_t *read_lines(const Folder *folder, const char *name, json_t *target,
                          int (*take)(json_t *target, Text line, size_t index)) {
    Section section = {.loader = folder->loader, .name = folder_path_of(folder, name)};
    MappedFile file = {0};
    if (!section_ok(section) || !file_map(section.name, &file, &folder->loader->run->error))
        return target;
    Text text = text_skip_bom((Text){file.data, file.size});
    if (!utf8_is_valid(text))
        section_reject(section, "it is not UTF-8");
    for (size_t at = 0, index = 0; at < text.size && section_ok(section); index++) {
        const char *newline = memchr(text.data + at, '\n', text.size - at);
        Text line = text_slice(text, at, newline ? (size_t)(newline - text.data) : text.size);
        at += line.size + 1;
        line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
        /* UTF-16 has a NUL beside every line feed. */
        if (index > MAX_TOKEN_ID || (line.size > 1 && memchr(line.data, '\0', line.size)))
            section_reject(section, "line %zu has a NUL, or is one line too many", index + 1);
        else if (take(target, line, index) != 0)
            error_no_memory(&folder->loader->run->error);
    }
    file_unmap(&file);
    return target;
}

static int take_token(json_t *vocab, Text line, size_t index) {
    return json_object_setn_new_nocheck(vocab, line.data, line.size,
                                        json_integer((json_int_t)index));
}

static int take_merge(json_t *merges, Text line, size_t index) {
    if (line.size == 0 || (index == 0 && text_has_prefix(line, text_of("#version"))))
        return 0;
    return json_array_append_new(merges, json_stringn_nocheck(line.data, line.size));
}

static json_t *with_unknown(const Folder *folder, const char *type, json_t *vocab) {
    Text unknown = folder->roles[UNK];
    return json_pack("{ss so ss%}", "type", type, "vocab", vocab, "unk_token", unknown.data,
                     unknown.size);
}

json_t *vocab_files_wordpiece(Folder *folder) {
    if (!section_flag(folder->settings, "do_basic_tokenize", true))
        section_refuse(folder->settings, "`do_basic_tokenize` false");
    if (json_array_size(section_get(folder->settings, "never_split")) > 0)
        section_refuse(folder->settings, "`never_split`");
    return with_unknown(folder, "WordPiece",
                        read_lines(folder, "vocab.txt", json_object(), take_token));
}

json_t *vocab_files_byte_level(Folder *folder) {
    json_t *vocab = vocab_json_read(folder->document);
    return json_pack("{ss so so}", "type", "BPE", "vocab", vocab, "merges",
                     read_lines(folder, "merges.txt", json_array(), take_merge));
}

/* Only the ids. marian.c then gives the model its pieces. */
json_t *vocab_files_marian(Folder *folder) {
    folder->document.name =
        folder_path_of(folder, folder->is_target ? "target_vocab.json" : "vocab.json");
    return with_unknown(folder, "WordLevel", vocab_json_read(folder->document));
}

/* Also puts its normalization rules and its whole-word symbols into the document. */
static SpmModel read_sentencepiece(Folder *folder, SpmAlgorithm algorithm) {
    SpmModel spm = sentencepiece_read(folder->document);
    if (spm.algorithm != algorithm)
        section_refuse(folder->document, "with this class, a `model_type` other than %s",
                       algorithm == SPM_BPE ? "bpe" : "unigram");
    for (size_t id = 0; id < spm.n_pieces; id++) {
        const SpmPiece *piece = &spm.pieces[id];
        if (piece->type == SPM_CONTROL || piece->type == SPM_USER_DEFINED) {
            special_tokens_add(folder, piece->text, piece->type == SPM_CONTROL);
            folder_set(folder, json_object_getn(folder->added, piece->text.data, piece->text.size),
                       "normalized", json_false());
        }
    }
    Text rules = spm.charsmap;
    char *text = arena_alloc(&folder->loader->run->scratch, size_div_up(rules.size, 3), 4);
    if (text && rules.size > 0) {
        size_t size = (size_t)(base64_encode(text, (const uint8_t *)rules.data, rules.size) - text);
        folder_set(
            folder, folder->document.json, "normalizer",
            json_pack("{ss ss%}", "type", "Precompiled", "precompiled_charsmap", text, size));
    }
    return spm;
}

static void add_piece(const Folder *folder, json_t *vocab, Text text, double score) {
    folder_append(folder, vocab, json_pack("[s% f]", text.data, text.size, score));
}

/* Adds the file's pieces from `first` on to those that the class puts before them. */
static json_t *unigram(Folder *folder, json_t *vocab, size_t first) {
    SpmModel spm = read_sentencepiece(folder, SPM_UNIGRAM);
    for (size_t i = first; i < spm.n_pieces; i++)
        add_piece(folder, vocab, spm.pieces[i].text, spm.pieces[i].score);
    size_t id = 0;
    while (
        id < json_array_size(vocab) &&
        !text_equals(json_text(json_array_get(json_array_get(vocab, id), 0)), folder->roles[UNK]))
        id++;
    if (id == json_array_size(vocab))
        section_reject(folder->document, "`unk_token` is \"%.60s\", which is not one of its pieces",
                       folder->roles[UNK].data);
    return json_pack("{ss so sI}", "type", "Unigram", "vocab", vocab, "unk_id", (json_int_t)id);
}

/* The sentinels follow the pieces, counting down. */
json_t *vocab_files_t5(Folder *folder) {
    json_t *model = unigram(folder, json_array(), 0);
    for (size_t i = special_tokens_count_sentinels(folder);
         i-- > 0 && section_ok(folder->settings);)
        folder_append(folder, json_object_get(model, "vocab"),
                      json_pack("[o f]", json_sprintf("<extra_id_%zu>", i), 0.0));
    return model;
}

/* fairseq numbered its own special tokens first, and the mask last. */
json_t *vocab_files_xlm_roberta(Folder *folder) {
    json_t *vocab = json_array();
    static const TokenRole first[] = {BOS, PAD, EOS, UNK};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        add_piece(folder, vocab, folder->roles[first[i]], 0);
    json_t *model = unigram(folder, vocab, 3);
    add_piece(folder, json_object_get(model, "vocab"), folder->roles[MASK], 0);
    return model;
}

json_t *vocab_files_camembert(Folder *folder) {
    json_t *vocab = json_array();
    add_piece(folder, vocab, text_of("<s>NOTUSED"), 0);
    add_piece(folder, vocab, folder->roles[PAD], 0);
    add_piece(folder, vocab, text_of("</s>NOTUSED"), 0);
    add_piece(folder, vocab, folder->roles[UNK], 0);
    add_piece(folder, vocab, text_of("<unk>NOTUSED"), -100);
    json_t *model = unigram(folder, vocab, 1);
    add_piece(folder, json_object_get(model, "vocab"), folder->roles[MASK], 0);
    return model;
}

/* A way to join two pieces into a third. */
typedef struct {
    const SpmPiece *piece;
    size_t left_size;
} Join;

static int compare_joins(const void *left, const void *right) {
    const Join *a = left, *b = right;
    if (a->piece->score != b->piece->score)
        return a->piece->score > b->piece->score ? -1 : 1;
    if (a->left_size != b->left_size)
        return a->left_size > b->left_size ? -1 : 1;
    return (a->piece > b->piece) - (a->piece < b->piece);
}

/* SentencePiece keeps no merges: it joins any two pieces that make a third, best score first. */
static json_t *list_merges(const Folder *folder, SpmModel spm, const json_t *vocab) {
    Workspace ws = workspace_start(folder->loader->run, 0);
    List joins = {0};
    for (size_t id = 0; id < spm.n_pieces; id++) {
        Text text = spm.pieces[id].text;
        for (size_t at = 1; at < text.size && text.size <= MAX_TOKEN_SIZE; at++) {
            bool is_join = json_object_getn(vocab, text.data, at) &&
                           json_object_getn(vocab, text.data + at, text.size - at);
            Join *join = is_join ? list_add(&ws, &joins, sizeof *join) : NULL;
            if (join)
                *join = (Join){&spm.pieces[id], at};
        }
    }
    Join *all = joins.items;
    if (all)
        qsort(all, joins.count, sizeof *all, compare_joins);
    json_t *merges = json_array();
    for (size_t i = 0; all && i < joins.count; i++) {
        Text text = all[i].piece->text;
        size_t at = all[i].left_size;
        folder_append(folder, merges,
                      json_pack("[s% s%]", text.data, at, text.data + at, text.size - at));
    }
    return merges;
}

json_t *vocab_files_sentencepiece_bpe(Folder *folder) {
    SpmModel spm = read_sentencepiece(folder, SPM_BPE);
    json_t *vocab = json_object();
    bool has_bytes = false;
    for (size_t id = 0; id < spm.n_pieces; id++) {
        has_bytes |= spm.pieces[id].type == SPM_BYTE;
        if (take_token(vocab, spm.pieces[id].text, id) != 0)
            error_no_memory(&folder->loader->run->error);
    }
    json_t *merges = list_merges(folder, spm, vocab), *model = with_unknown(folder, "BPE", vocab);
    folder_set(folder, model, "merges", merges);
    folder_set(folder, model, "fuse_unk", json_true());
    folder_set(folder, model, "byte_fallback", json_boolean(has_bytes));
    return model;
}
