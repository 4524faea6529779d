/*
 * Byte-pair encoding (Sennrich et al., 2016): start from characters, and join the neighbours whose
 * merge has the lowest rank, leftmost first, until none can join. A heap of candidates over a
 * linked list makes that O(n log n), which matters because a "word" can be a whole text.
 */
#include <assert.h>

#include "core/text/models/model.h"
#include "core/text/unicode.h"

enum { MAX_AFFIX_SIZE = 32 };

#define NO_SYMBOL UINT32_MAX

struct Merge {
    int32_t left, right, joined;
    uint32_t rank; /* from 1; 0 marks an empty slot */
};

/* The slot that holds the pair, or the empty one where it belongs. */
static Merge *slot_of(const SubwordModel *model, int32_t left, int32_t right) {
    uint64_t hash = (((uint64_t)left << 32 | (uint32_t)right) ^ model->vocab.seed);
    hash *= 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    uint64_t mask = UINT64_MAX >> model->bpe.hash_shift;
    for (uint64_t i = hash >> model->bpe.hash_shift;; i++) {
        Merge *slot = &model->bpe.merges[i & mask];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}

/* A word in the making. Its subwords are linked into a list, from which merges unlink them. */
typedef struct {
    uint32_t previous, next;
    uint32_t rank; /* of the merge with the next; 0 if there is none, or this one is unlinked */
    int32_t joined;
} Link;

typedef struct {
    const SubwordModel *model;
    Subword *subwords; /* (n) */
    Link *links;       /* (n) */
    uint64_t *heap;    /* (2n): rank, then position; entries that went stale are skipped */
    size_t n_queued;
} Word;

static void heap_push(Word *word, uint64_t key) {
    size_t at = word->n_queued++;
    for (; at > 0 && word->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = key;
}

static uint64_t heap_pop(Word *word) {
    uint64_t *heap = word->heap, least = heap[0], key = heap[--word->n_queued];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < word->n_queued; at = child) {
        child += heap[child + 1] < heap[child]; /* one past the end still holds `key` */
        if (key <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = key;
    return least;
}

static void consider_pair(Word *word, uint32_t at) {
    Link *link = &word->links[at];
    link->rank = 0;
    if (link->next == NO_SYMBOL)
        return;
    const Merge *merge = slot_of(word->model, word->subwords[at].id, word->subwords[link->next].id);
    link->rank = merge->rank;
    link->joined = merge->joined;
    if (merge->rank)
        heap_push(word, (uint64_t)merge->rank << 32 | at);
}

static void join_with_next(Word *word, uint32_t at) {
    assert(word->links[at].next != NO_SYMBOL);
    Link *link = &word->links[at], *gone = &word->links[link->next];
    word->subwords[at].id = link->joined;
    word->subwords[at].end = word->subwords[link->next].end;
    gone->rank = 0;
    link->next = gone->next;
    if (link->next != NO_SYMBOL)
        word->links[link->next].previous = at;
    if (link->previous != NO_SYMBOL)
        consider_pair(word, link->previous);
    consider_pair(word, at);
}

static void merge_all(Workspace *ws, const SubwordModel *model, List *subwords) {
    uint32_t n_subwords = (uint32_t)subwords->count;
    /* Each merge takes one entry from the heap and adds at most two. */
    Word word = {.model = model,
                 .subwords = subwords->items,
                 .links = workspace_borrow(ws, 0, n_subwords, sizeof(Link)),
                 .heap = workspace_borrow(ws, 1, n_subwords, 2 * sizeof(uint64_t))};
    if (!word.links || !word.heap)
        return;
    for (uint32_t i = 0; i < n_subwords && workspace_continue(ws); i++) {
        word.links[i] = (Link){.previous = i ? i - 1 : NO_SYMBOL,
                               .next = i + 1 < n_subwords ? i + 1 : NO_SYMBOL};
        consider_pair(&word, i);
    }
    while (word.n_queued > 0 && workspace_continue(ws)) {
        uint64_t key = heap_pop(&word);
        if (word.links[(uint32_t)key].rank == key >> 32)
            join_with_next(&word, (uint32_t)key);
    }
    subwords->count = 0;
    for (uint32_t i = 0; i != NO_SYMBOL && run_ok(ws->run); i = word.links[i].next)
        word.subwords[subwords->count++] = word.subwords[i];
}

/* Subwords lie end to end, as in `tokenizers`, even after a character that was dropped. */
static void append(Workspace *ws, const SubwordModel *model, List *subwords, int32_t id,
                   size_t size) {
    size_t start = subwords->count ? ((Subword *)subwords->items)[subwords->count - 1].end : 0;
    if (size > 0)
        subword_add(ws, model, subwords, id, start, start + size);
}

/* One character as the vocabulary spells it at this position in the word. */
static Text spell(const SubwordModel *model, Text word, size_t start, size_t end, char *buffer) {
    Text prefix = start > 0 ? model->bpe.prefix : text_of("");
    Text suffix = end == word.size ? model->bpe.suffix : text_of("");
    if (prefix.size + suffix.size == 0)
        return text_slice(word, start, end);
    char *at = mempcpy(buffer, prefix.data, prefix.size);
    at = mempcpy(at, word.data + start, end - start);
    at = mempcpy(at, suffix.data, suffix.size);
    return (Text){buffer, (size_t)(at - buffer)};
}

static void split_into_chars(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    size_t n_unknown = 0; /* bytes held back for an unknown token */
    for (size_t at = 0, size; at < word.size && workspace_continue(ws); at += size) {
        char buffer[2 * MAX_AFFIX_SIZE + UTF8_MAX];
        size = utf8_size(word.data[at]);
        Text token = spell(model, word, at, at + size, buffer);
        int32_t id = vocab_find(&model->vocab, token);
        if (id < 0 && subword_model_has_bytes(model, token)) {
            for (size_t i = 0; i < token.size && workspace_spend(ws, 1); i++)
                append(ws, model, subwords, model->byte_ids[(uint8_t)token.data[i]], 1);
            continue;
        }
        if (id >= 0 || !model->bpe.fuses_unknown) {
            append(ws, model, subwords, -1, n_unknown);
            n_unknown = 0;
        }
        if (id >= 0)
            append(ws, model, subwords, id, size);
        else if (!model->bpe.drops_unknown)
            n_unknown += size;
    }
    append(ws, model, subwords, -1, n_unknown);
}

static void tokenize(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    int32_t whole = model->bpe.prefers_whole_words ? vocab_find(&model->vocab, word) : -1;
    if (whole >= 0)
        subword_add(ws, model, subwords, whole, 0, word.size);
    else if (list_reserve(ws, subwords, word.size, sizeof(Subword)))
        split_into_chars(ws, model, word, subwords);
    if (subwords->count > 1)
        merge_all(ws, model, subwords);
}

/* A merge is "left right" or ["left", "right"]. */
static bool read_pair(const json_t *merge, Text *left, Text *right) {
    if (json_is_array(merge)) {
        *left = json_text(json_array_get(merge, 0));
        *right = json_text(json_array_get(merge, 1));
        return json_array_size(merge) == 2 && left->size > 0 && right->size > 0;
    }
    Text both = json_text(merge);
    const char *space = memchr(both.data, ' ', both.size);
    size_t size = space ? (size_t)(space - both.data) : both.size;
    *left = text_slice(both, 0, size);
    *right = text_slice(both, size_min(size + 1, both.size), both.size);
    return size > 0 && right->size > 0;
}

static void read_merge(SubwordModel *model, Section section, const json_t *json, uint32_t rank) {
    Text left, right, prefix = model->bpe.prefix;
    if (!read_pair(json, &left, &right) || right.size < prefix.size) {
        section_reject(section, "merge %u is not a pair of tokens", rank);
        return;
    }
    Arena *scratch = &section.loader->run->scratch;
    ArenaMark mark = arena_mark(scratch);
    size_t size = left.size + right.size - prefix.size;
    char *joined = arena_alloc(scratch, size, 1);
    if (!joined)
        return;
    memcpy(mempcpy(joined, left.data, left.size), right.data + prefix.size, size - left.size);
    const Vocab *vocab = &model->vocab;
    Merge merge = {.left = vocab_find(vocab, left),
                   .right = vocab_find(vocab, right),
                   .joined = vocab_find(vocab, (Text){joined, size}),
                   .rank = rank};
    arena_release(scratch, mark);
    if (merge.left < 0 || merge.right < 0 || merge.joined < 0)
        section_reject(section,
                       "merge %u (\"%.*s\" and \"%.40s\") needs a token that the vocabulary lacks",
                       rank, (int)size_min(left.size, 40), left.data, right.data);
    else
        *slot_of(model, merge.left, merge.right) = merge;
}

void bpe_read(Section section, void *target) {
    SubwordModel *model = target;
    model->tokenize = tokenize;
    const json_t *dropout = section_get(section, "dropout");
    if (dropout && (!json_is_number(dropout) || json_number_value(dropout) != 0))
        section_refuse(section, "`dropout`");
    model->bpe.prefix = section_text(section, "continuing_subword_prefix", "");
    model->bpe.suffix = section_text(section, "end_of_word_suffix", "");
    if (model->bpe.prefix.size > MAX_AFFIX_SIZE || model->bpe.suffix.size > MAX_AFFIX_SIZE)
        section_refuse(section, "a prefix or suffix of more than %d bytes", MAX_AFFIX_SIZE);
    model->bpe.fuses_unknown = section_flag(section, "fuse_unk", false);
    model->bpe.drops_unknown = !section_get(section, "unk_token");
    model->bpe.prefers_whole_words = section_flag(section, "ignore_merges", false);
    vocab_read(&model->vocab, section);
    model->unknown_id = vocab_read_id(&model->vocab, section, "unk_token", false);
    subword_model_read_byte_fallback(model, section);

    const json_t *merges = section_need(section, "merges", JSON_ARRAY);
    size_t n_merges = json_array_size(merges), n_slots = 2;
    for (model->bpe.hash_shift = 63; n_slots < 2 * n_merges; n_slots *= 2)
        model->bpe.hash_shift--;
    model->bpe.merges = ARENA_NEW(section.loader->arena, Merge, n_slots);
    for (size_t i = 0; i < n_merges && section_ok(section); i++)
        read_merge(model, section, json_array_get(merges, i), (uint32_t)i + 1);
}
