/* Unigram: of all ways to cut a word into pieces, the one whose scores have the largest sum. */
#include <math.h>

#include "core/text/cutter.h"
#include "core/text/unicode.h"

/* How far below the worst piece an unknown character scores. */
#define UNKNOWN_PENALTY 10.0

/* The best way found to reach a position, by its last piece. */
typedef struct {
    double score;
    uint32_t size; /* 0: not reached */
    bool is_unknown;
} Path;

static double rounded(const Cutter *cutter, double score) {
    return cutter->unigram.is_single_precision ? (double)(float)score : score;
}

static void offer(const Cutter *cutter, Path *from, size_t size, double score, bool is_unknown) {
    Path *to = from + size;
    if (to->size == 0 || score > to->score)
        *to = (Path){rounded(cutter, score), (uint32_t)size, is_unknown};
}

/* Extends the path to the start of `rest` by each piece that `rest` starts with. */
static void extend(const Cutter *cutter, Path *path, Text rest) {
    const Trie *trie = &cutter->unigram.trie;
    size_t char_size = utf8_size(*rest.data);
    bool is_known = false;
    uint32_t node = TRIE_ROOT;
    for (size_t size = 1; size <= rest.size; size++) {
        if ((node = trie_step(trie, node, rest.data[size - 1])) == TRIE_NONE)
            break;
        int32_t id = trie->ids[node];
        if (id < 0)
            continue;
        offer(cutter, path, size, path->score + cutter->unigram.scores[id],
              !cutter->unigram.is_single_precision && id == cutter->unknown_id);
        is_known |= size == char_size;
    }
    if (!is_known)
        offer(cutter, path, char_size, rounded(cutter, path->score + cutter->unigram.unknown_score),
              true);
}

/* Adds the piece's tokens, last first. */
static void add_piece(Work *work, const Cutter *cutter, Text word, Range piece, WorkList *cuts) {
    Text text = text_slice(word, piece.start, piece.end);
    int32_t id = vocab_find(&cutter->vocab, text);
    if (id >= 0 || !cutter_has_bytes(cutter, text)) {
        cutter_add(work, cutter, cuts, id, piece.start, piece.end);
        return;
    }
    for (size_t i = text.size; i-- > 0;)
        cutter_add(work, cutter, cuts, cutter->byte_ids[(uint8_t)text.data[i]], piece.start,
                   piece.end);
}

static void cut(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    Path *paths = work_borrow(work, 0, word.size + 1, sizeof *paths);
    if (!paths)
        return;
    memset(paths, 0, (word.size + 1) * sizeof *paths);
    for (size_t at = 0; at < word.size && work_continue(work); at += utf8_size(word.data[at]))
        extend(cutter, &paths[at], text_slice(word, at, word.size));

    for (size_t end = word.size, start; end > 0 && work_continue(work); end = start) {
        start = end - paths[end].size;
        while (paths[end].is_unknown && paths[start].is_unknown)
            start -= paths[start].size;
        add_piece(work, cutter, word, (Range){start, end}, cuts);
    }
    Cut *items = cuts->items;
    for (size_t i = 0; i < cuts->count / 2; i++) {
        Cut first = items[i];
        items[i] = items[cuts->count - 1 - i];
        items[cuts->count - 1 - i] = first;
    }
}

void unigram_build(Cutter *cutter, Spec spec, Entry *pieces, size_t n_pieces,
                   const double *scores) {
    double worst = n_pieces > 0 ? INFINITY : 0;
    for (size_t i = 0; i < n_pieces; i++)
        worst = fmin(worst, scores[pieces[i].id]);
    cutter->cut = cut;
    cutter->unigram.scores = scores;
    cutter->unigram.unknown_score = rounded(cutter, worst - UNKNOWN_PENALTY);
    trie_build(&cutter->unigram.trie, spec, pieces, n_pieces);
}

/*
 * The reference reads a number by rounding its digits to a double and then dividing, which can be
 * one bit off. That bit decides between equal cuts, as of a row of dashes, so it is kept here.
 */
static double as_the_reference_reads(double score) {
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

void unigram_read(Spec spec, void *target) {
    Cutter *cutter = target;
    const json_t *rows = spec_need(spec, "vocab", JSON_ARRAY), *unknown = spec_get(spec, "unk_id");
    size_t n_pieces = json_array_size(rows);
    cutter->unknown_id = unknown ? spec_to_id(spec, unknown, "unk_id") : -1;
    if (unknown && (size_t)cutter->unknown_id >= n_pieces)
        spec_reject(spec, "`unk_id` is past the end of the vocabulary");
    Entry *pieces = ARENA_NEW(&spec.loader->run->scratch, Entry, n_pieces);
    double *scores = ARENA_NEW(spec.loader->arena, double, n_pieces);
    if (!pieces || !scores)
        return;
    for (size_t i = 0; i < n_pieces; i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *text = json_array_get(row, 0), *score = json_array_get(row, 1);
        if (!json_is_string(text) || !json_is_number(score)) {
            spec_reject(spec, "`vocab[%zu]` must be a piece and its score", i);
            return;
        }
        pieces[i] = (Entry){json_text(text), (int32_t)i};
        scores[i] = as_the_reference_reads(json_number_value(score));
    }
    vocab_build(&cutter->vocab, spec, pieces, n_pieces);
    cutter_read_byte_fallback(cutter, spec);
    unigram_build(cutter, spec, pieces, n_pieces, scores);
}
