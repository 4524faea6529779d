/*
 * Unigram (Kudo, 2018): of all ways to segment a word into pieces, the one whose scores have the
 * largest sum. The Viterbi algorithm finds the best path to each position, and walks back from the
 * end.
 */
#include <assert.h>
#include <math.h>

#include "core/text/models/model.h"
#include "core/text/unicode.h"

/* How far below the worst piece an unknown character scores. */
#define UNKNOWN_PENALTY 10.0

/* The best way found to reach a position, by its last piece. */
typedef struct {
    double score;
    uint32_t size; /* 0: not reached */
    bool is_unknown;
} Path;

static double rounded(const SubwordModel *model, double score) {
    return model->unigram.is_single_precision ? (double)(float)score : score;
}

static void offer(const SubwordModel *model, Path *from, size_t size, double score,
                  bool is_unknown) {
    Path *to = from + size;
    if (to->size == 0 || score > to->score)
        *to = (Path){rounded(model, score), (uint32_t)size, is_unknown};
}

/* Extends the path to the start of `rest` by each piece that `rest` starts with. */
static void extend(const SubwordModel *model, Path *path, Text rest) {
    const Trie *trie = &model->unigram.trie;
    size_t char_size = utf8_size(*rest.data);
    bool is_known = false;
    uint32_t node = TRIE_ROOT;
    for (size_t size = 1; size <= rest.size; size++) {
        if ((node = trie_step(trie, node, rest.data[size - 1])) == TRIE_NONE)
            break;
        int32_t id = trie->ids[node];
        if (id < 0)
            continue;
        offer(model, path, size, path->score + model->unigram.scores[id],
              !model->unigram.is_single_precision && id == model->unknown_id);
        is_known |= size == char_size;
    }
    if (!is_known)
        offer(model, path, char_size, rounded(model, path->score + model->unigram.unknown_score),
              true);
}

/* Adds the piece's tokens, last first. */
static void add_piece(Workspace *ws, const SubwordModel *model, Text word, Range piece,
                      List *subwords) {
    Text text = text_slice(word, piece.start, piece.end);
    int32_t id = vocab_find(&model->vocab, text);
    if (id >= 0 || !subword_model_has_bytes(model, text)) {
        subword_add(ws, model, subwords, id, piece.start, piece.end);
        return;
    }
    for (size_t i = text.size; i-- > 0;)
        subword_add(ws, model, subwords, model->byte_ids[(uint8_t)text.data[i]], piece.start,
                    piece.end);
}

static void tokenize(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    Path *paths = workspace_borrow(ws, 0, word.size + 1, sizeof *paths);
    if (!paths)
        return;
    enum { CLEARED_AT_ONCE = 256 }; /* one word may be a whole request */
    for (size_t at = 0; at <= word.size && workspace_continue(ws); at += CLEARED_AT_ONCE)
        memset(paths + at, 0, size_min(CLEARED_AT_ONCE, word.size + 1 - at) * sizeof *paths);
    for (size_t at = 0; at < word.size && workspace_continue(ws); at += utf8_size(word.data[at]))
        extend(model, &paths[at], text_slice(word, at, word.size));

    for (size_t end = word.size, start; end > 0 && workspace_continue(ws); end = start) {
        assert(paths[end].size > 0); /* an unknown character reaches what no piece does */
        start = end - paths[end].size;
        while (paths[end].is_unknown && paths[start].is_unknown)
            start -= paths[start].size;
        add_piece(ws, model, word, (Range){start, end}, subwords);
    }
    Subword *items = subwords->items;
    for (size_t i = 0; i < subwords->count / 2; i++) {
        Subword first = items[i];
        items[i] = items[subwords->count - 1 - i];
        items[subwords->count - 1 - i] = first;
    }
}

void unigram_build(SubwordModel *model, Section section, Entry *pieces, size_t n_pieces,
                   const double *scores) {
    double worst = n_pieces > 0 ? INFINITY : 0;
    for (size_t i = 0; i < n_pieces; i++)
        worst = fmin(worst, scores[pieces[i].id]);
    model->tokenize = tokenize;
    model->unigram.scores = scores;
    model->unigram.unknown_score = rounded(model, worst - UNKNOWN_PENALTY);
    trie_build(&model->unigram.trie, section, pieces, n_pieces);
}

/*
 * The JSON parser of `tokenizers` rounds a number's digits to a double and then divides, which can
 * be one bit off. That bit decides between equal paths, as of a row of dashes, so it is kept here.
 */
static double as_serde_reads(double score) {
    long double scale = 1;
    for (int n_decimals = 0; n_decimals <= 22; n_decimals++, scale *= 10) {
        if (fabsl(score * scale) < 1e14L)
            continue; /* so few digits are read exactly */
        long double digits = rintl(score * scale);
        if ((double)(digits / scale) == score)
            return (double)digits / (double)scale;
    }
    return score;
}

void unigram_read(Section section, void *target) {
    SubwordModel *model = target;
    const json_t *rows = section_need(section, "vocab", JSON_ARRAY),
                 *unknown = section_get(section, "unk_id");
    size_t n_pieces = json_array_size(rows);
    model->unknown_id = unknown ? section_to_id(section, unknown, "unk_id") : -1;
    if (unknown && (size_t)model->unknown_id >= n_pieces)
        section_reject(section, "`unk_id` is past the end of the vocabulary");
    Entry *pieces = ARENA_NEW(&section.loader->run->scratch, Entry, n_pieces);
    double *scores = ARENA_NEW(section.loader->arena, double, n_pieces);
    if (!pieces || !scores)
        return;
    for (size_t i = 0; i < n_pieces; i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *text = json_array_get(row, 0), *score = json_array_get(row, 1);
        if (!json_is_string(text) || !json_is_number(score)) {
            section_reject(section, "`vocab[%zu]` must be a piece and its score", i);
            return;
        }
        pieces[i] = (Entry){json_text(text), (int32_t)i};
        scores[i] = json_number_value(score);
        if (!section.loader->has_exact_scores)
            scores[i] = as_serde_reads(scores[i]);
    }
    vocab_build(&model->vocab, section, pieces, n_pieces);
    subword_model_read_byte_fallback(model, section);
    unigram_build(model, section, pieces, n_pieces, scores);
}
