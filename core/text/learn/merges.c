/*
 * The distinct words lie end to end as symbols, each of which is in two linked lists: its word's,
 * and that of all occurrences of its pair. A merge visits only its occurrences, and mends
 * the counts of the two pairs beside each.
 */
#include "core/text/learn/merges.h"

#include <assert.h>
#include <stdlib.h>

#include "core/text/unicode.h"
#include "core/text/workspace.h"

/* Bytes. Without a limit, a line of dashes would fill the vocabulary with ever longer ones. */
enum { MAX_PIECE_SIZE = 64 };

/* Symbols count from 1. Symbol 0 stands before and after every word, and ends every list. */
typedef struct {
    uint32_t piece;
    uint32_t before, after;  /* in the word */
    uint32_t pair;           /* that starts here, if a symbol follows */
    uint32_t earlier, later; /* occurrences of the same pair */
    size_t count;            /* of the word */
} Symbol;

typedef struct {
    uint32_t left, right;
    uint32_t first, last; /* occurrences, in order, so that "aaa" joins from the left */
} Pair;

typedef struct {
    size_t count; /* when it was queued; it can only have fallen since */
    uint64_t order;
    uint32_t pair;
} Candidate;

typedef struct {
    Workspace ws;
    Pieces pieces;
    Symbol *symbols; /* (1 + characters of all distinct words) */
    Counter counts;  /* of pairs, keyed by their two pieces */
    List pairs;      /* of Pair, indexed as `counts` is */
    List heap;       /* of Candidate */
    size_t n_queued; /* pairs that have been in the heap */
    size_t min_count;
} Learner;

Counter merges_count_characters(const Counter *words) {
    Counter characters = {words->arena};
    for (const CounterItem *word = words->items; word < words->items + words->n_items; word++) {
        for (size_t at = 0, size; at < word->key.size; at += size) {
            size = utf8_size(word->key.data[at]);
            if (!counter_add(&characters, text_slice(word->key, at, at + size), word->count))
                return characters;
        }
    }
    return characters;
}

/* UTF-8 sorts by code point, and no character is the start of another. */
static int compare_characters(Text a, Text b) {
    return memcmp(a.data, b.data, size_min(a.size, b.size));
}

static int compare_pieces(const void *a, const void *b) {
    return compare_characters(((const Piece *)a)->text, ((const Piece *)b)->text);
}

/* The space marker first: no other token can stand in for it. */
static int compare_worth(const void *left, const void *right) {
    const CounterItem *a = left, *b = right;
    size_t a_worth = text_equals(a->key, text_of(SPACE_MARKER)) ? SIZE_MAX : a->count;
    size_t b_worth = text_equals(b->key, text_of(SPACE_MARKER)) ? SIZE_MAX : b->count;
    return a_worth == b_worth ? compare_characters(a->key, b->key) : a_worth > b_worth ? -1 : 1;
}

static bool choose_characters(Run *run, const Counter *characters, size_t max_pieces,
                              Pieces *pieces) {
    size_t n = characters->n_items;
    CounterItem *ranked = arena_copy(&run->scratch, characters->items, n * sizeof *ranked);
    if (!ranked)
        return false;
    qsort(ranked, n, sizeof *ranked, compare_worth);
    pieces->count = pieces->n_characters = size_min(n, max_pieces);
    for (size_t i = 0; i < pieces->count; i++)
        pieces->items[i] = (Piece){ranked[i].key};
    qsort(pieces->items, pieces->count, sizeof *pieces->items, compare_pieces);
    return true;
}

static Pair *pair_at(const Learner *learner, size_t index) {
    return (Pair *)learner->pairs.items + index;
}

/* Counts the pair that starts at a symbol, if one does. */
static void link_pair(Learner *learner, uint32_t at) {
    Symbol *symbols = learner->symbols, *symbol = &symbols[at];
    if (!at || !symbol->after || !run_ok(learner->ws.run))
        return;
    uint32_t key[] = {symbol->piece, symbols[symbol->after].piece};
    const CounterItem *item =
        counter_add(&learner->counts, (Text){(const char *)key, sizeof key}, symbol->count);
    if (!item)
        return;
    symbol->pair = (uint32_t)(item - learner->counts.items);
    if (symbol->pair == learner->pairs.count) {
        Pair *added = list_add(&learner->ws, &learner->pairs, sizeof *added);
        if (!added)
            return;
        *added = (Pair){key[0], key[1]};
    }
    Pair *pair = pair_at(learner, symbol->pair);
    symbol->earlier = pair->last;
    symbol->later = 0;
    *(pair->last ? &symbols[pair->last].later : &pair->first) = at;
    pair->last = at;
}

static void unlink_pair(Learner *learner, uint32_t at) {
    Symbol *symbols = learner->symbols, *symbol = &symbols[at];
    if (!at || !symbol->after)
        return;
    Pair *pair = pair_at(learner, symbol->pair);
    assert(learner->counts.items[symbol->pair].count >= symbol->count);
    learner->counts.items[symbol->pair].count -= symbol->count;
    *(symbol->earlier ? &symbols[symbol->earlier].later : &pair->first) = symbol->later;
    *(symbol->later ? &symbols[symbol->later].earlier : &pair->last) = symbol->earlier;
}

/* A character that has no piece parts its word in two. */
static void lay_out(Learner *learner, const Counter *words) {
    const Pieces *pieces = &learner->pieces;
    uint32_t n_symbols = 0;
    for (const CounterItem *word = words->items; word < words->items + words->n_items; word++) {
        uint32_t before = 0;
        for (size_t at = 0, size; at < word->key.size && workspace_continue(&learner->ws);
             at += size) {
            size = utf8_size(word->key.data[at]);
            const Piece *piece =
                bsearch(&(Piece){text_slice(word->key, at, at + size)}, pieces->items,
                        pieces->count, sizeof *piece, compare_pieces);
            if (piece) {
                learner->symbols[++n_symbols] = (Symbol){.piece = (uint32_t)(piece - pieces->items),
                                                         .before = before,
                                                         .count = word->count};
                learner->symbols[before].after = n_symbols;
                link_pair(learner, before);
            }
            before = piece ? n_symbols : 0;
        }
    }
}

static bool outranks(Candidate a, Candidate b) {
    return a.count != b.count ? a.count > b.count : a.order < b.order;
}

static void queue(Learner *learner, uint32_t index) {
    const Pair *pair = pair_at(learner, index);
    const Piece *pieces = learner->pieces.items;
    Candidate candidate = {.count = learner->counts.items[index].count,
                           .order = (uint64_t)pair->left << 32 | pair->right,
                           .pair = index};
    if (candidate.count < learner->min_count ||
        pieces[pair->left].text.size + pieces[pair->right].text.size > MAX_PIECE_SIZE ||
        !list_add(&learner->ws, &learner->heap, sizeof candidate))
        return;
    Candidate *heap = learner->heap.items;
    size_t at = learner->heap.count - 1;
    for (; at > 0 && outranks(candidate, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
}

static Candidate heap_pop(Learner *learner) {
    Candidate *heap = learner->heap.items, best = heap[0], moved = heap[--learner->heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < learner->heap.count; at = child) {
        child += outranks(heap[child + 1], heap[child]); /* one past the end still holds `moved` */
        if (!outranks(heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return best;
}

/* Every new pair has the newest piece in it, so the count of an older pair never rises. */
static bool find_commonest(Learner *learner, uint32_t *index) {
    while (learner->n_queued < learner->pairs.count)
        queue(learner, (uint32_t)learner->n_queued++);
    while (learner->heap.count > 0 && workspace_continue(&learner->ws)) {
        Candidate best = heap_pop(learner);
        *index = best.pair;
        if (best.count == learner->counts.items[best.pair].count)
            return true;
        queue(learner, best.pair);
    }
    return false;
}

static void join(Learner *learner, uint32_t index) {
    Pair pair = *pair_at(learner, index);
    Piece *pieces = learner->pieces.items;
    Text left = pieces[pair.left].text, right = pieces[pair.right].text;
    char *text = arena_alloc(learner->counts.arena, left.size + right.size, 1);
    if (!text)
        return;
    memcpy(mempcpy(text, left.data, left.size), right.data, right.size);
    uint32_t joined = (uint32_t)learner->pieces.count++;
    pieces[joined] = (Piece){{text, left.size + right.size}, pair.left, pair.right};
    for (uint32_t at; (at = pair_at(learner, index)->first) && workspace_continue(&learner->ws);) {
        Symbol *symbol = &learner->symbols[at];
        unlink_pair(learner, symbol->before);
        unlink_pair(learner, at);
        unlink_pair(learner, symbol->after);
        symbol->piece = joined;
        symbol->after = learner->symbols[symbol->after].after;
        learner->symbols[symbol->after].before = at;
        link_pair(learner, symbol->before);
        link_pair(learner, at);
    }
}

Pieces merges_learn(Run *run, const Counter *words, const Counter *characters, size_t max_pieces,
                    size_t min_count) {
    size_t size = 0; /* no fewer than the symbols, and each merge takes one away */
    for (size_t i = 0; i < words->n_items; i++)
        size += words->items[i].key.size;
    if (size >= UINT32_MAX)
        run_invalid(run, "corpus_too_large", NULL,
                    "The corpus has more than 4 GiB of distinct words. Train on a part of it.");
    max_pieces = size_min(max_pieces, 2 * size);
    ArenaMark mark = arena_mark(&run->scratch);
    Learner learner = {.ws = workspace_start(run, 0),
                       .pieces = {ARENA_NEW(words->arena, Piece, max_pieces)},
                       .counts = {words->arena},
                       .min_count = size_max(min_count, 1)};
    learner.symbols = ARENA_NEW(&run->scratch, Symbol, size + 1);
    if (learner.symbols && choose_characters(run, characters, max_pieces, &learner.pieces))
        lay_out(&learner, words);
    for (uint32_t index;
         run_ok(run) && learner.pieces.count < max_pieces && find_commonest(&learner, &index);)
        join(&learner, index);
    arena_release(&run->scratch, mark);
    return learner.pieces;
}
