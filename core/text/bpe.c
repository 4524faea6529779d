/* Byte-pair encoding: join the neighbours of lowest rank, leftmost first, until none can join. */
#include "core/text/cutter.h"
#include "core/text/unicode.h"

enum { MAX_AFFIX_SIZE = 32 };

#define NO_SYMBOL UINT32_MAX

struct Merge {
    int32_t left, right, joined;
    uint32_t rank; /* from 1; 0 marks an empty slot */
};

/* The slot that holds the pair, or the empty one where it belongs. */
static Merge *slot_of(const Cutter *cutter, int32_t left, int32_t right) {
    uint64_t hash = (((uint64_t)left << 32 | (uint32_t)right) ^ cutter->vocab.seed);
    hash *= 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    uint64_t mask = UINT64_MAX >> cutter->bpe.hash_shift;
    for (uint64_t i = hash >> cutter->bpe.hash_shift;; i++) {
        Merge *slot = &cutter->bpe.merges[i & mask];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}

/* A word in the making. Its cuts are linked into a list, from which merges unlink them. */
typedef struct {
    uint32_t previous, next;
    uint32_t rank; /* of the merge with the next; 0 if there is none, or this one is unlinked */
    int32_t joined;
} Link;

typedef struct {
    const Cutter *cutter;
    Cut *cuts;
    Link *links;
    uint64_t *heap; /* rank, then position; entries that went stale are skipped */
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
    const Merge *merge = slot_of(word->cutter, word->cuts[at].id, word->cuts[link->next].id);
    link->rank = merge->rank;
    link->joined = merge->joined;
    if (merge->rank)
        heap_push(word, (uint64_t)merge->rank << 32 | at);
}

static void join_with_next(Word *word, uint32_t at) {
    Link *link = &word->links[at], *gone = &word->links[link->next];
    word->cuts[at].id = link->joined;
    word->cuts[at].end = word->cuts[link->next].end;
    gone->rank = 0;
    link->next = gone->next;
    if (link->next != NO_SYMBOL)
        word->links[link->next].previous = at;
    if (link->previous != NO_SYMBOL)
        consider_pair(word, link->previous);
    consider_pair(word, at);
}

static void merge_all(Work *work, const Cutter *cutter, WorkList *cuts) {
    uint32_t n_cuts = (uint32_t)cuts->count;
    /* Each merge takes one entry from the heap and adds at most two. */
    Word word = {cutter, cuts->items, work_borrow(work, 0, n_cuts, sizeof(Link)),
                 work_borrow(work, 1, n_cuts, 2 * sizeof(uint64_t))};
    if (!word.links || !word.heap)
        return;
    for (uint32_t i = 0; i < n_cuts && work_continue(work); i++) {
        word.links[i] = (Link){i ? i - 1 : NO_SYMBOL, i + 1 < n_cuts ? i + 1 : NO_SYMBOL};
        consider_pair(&word, i);
    }
    while (word.n_queued > 0 && work_continue(work)) {
        uint64_t key = heap_pop(&word);
        if (word.links[(uint32_t)key].rank == key >> 32)
            join_with_next(&word, (uint32_t)key);
    }
    cuts->count = 0;
    for (uint32_t i = 0; i != NO_SYMBOL && run_ok(work->run); i = word.links[i].next)
        word.cuts[cuts->count++] = word.cuts[i];
}

/* Cuts lie end to end, as in the reference, even after a character that was dropped. */
static void append(Work *work, const Cutter *cutter, WorkList *cuts, int32_t id, size_t size) {
    size_t start = cuts->count ? ((Cut *)cuts->items)[cuts->count - 1].end : 0;
    if (size > 0)
        cutter_add(work, cutter, cuts, id, start, start + size);
}

/* One character as the vocabulary spells it at this place in the word. */
static Text spell(const Cutter *cutter, Text word, size_t start, size_t end, char *buffer) {
    Text prefix = start > 0 ? cutter->bpe.prefix : text_of("");
    Text suffix = end == word.size ? cutter->bpe.suffix : text_of("");
    if (prefix.size + suffix.size == 0)
        return text_slice(word, start, end);
    char *at = mempcpy(buffer, prefix.data, prefix.size);
    at = mempcpy(at, word.data + start, end - start);
    at = mempcpy(at, suffix.data, suffix.size);
    return (Text){buffer, (size_t)(at - buffer)};
}

static void cut_into_chars(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    size_t n_unknown = 0; /* bytes held back for an unknown token */
    for (size_t at = 0, size; at < word.size && work_continue(work); at += size) {
        char buffer[2 * MAX_AFFIX_SIZE + UTF8_MAX];
        size = utf8_size(word.data[at]);
        Text token = spell(cutter, word, at, at + size, buffer);
        int32_t id = vocab_find(&cutter->vocab, token);
        if (id < 0 && cutter_has_bytes(cutter, token)) {
            for (size_t i = 0; i < token.size && work_spend(work, 1); i++)
                append(work, cutter, cuts, cutter->byte_ids[(uint8_t)token.data[i]], 1);
            continue;
        }
        if (id >= 0 || !cutter->bpe.fuses_unknown) {
            append(work, cutter, cuts, -1, n_unknown);
            n_unknown = 0;
        }
        if (id >= 0)
            append(work, cutter, cuts, id, size);
        else if (!cutter->bpe.drops_unknown)
            n_unknown += size;
    }
    append(work, cutter, cuts, -1, n_unknown);
}

static void cut(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    int32_t whole = cutter->bpe.prefers_whole_words ? vocab_find(&cutter->vocab, word) : -1;
    if (whole >= 0)
        cutter_add(work, cutter, cuts, whole, 0, word.size);
    else if (list_reserve(work, cuts, word.size, sizeof(Cut)))
        cut_into_chars(work, cutter, word, cuts);
    if (cuts->count > 1)
        merge_all(work, cutter, cuts);
}

/* A merge is "left right" or ["left", "right"]. */
static bool read_pair(const json_t *merge, Text *left, Text *right) {
    if (json_is_array(merge)) {
        *left = json_text(json_array_get(merge, 0));
        *right = json_text(json_array_get(merge, 1));
        return json_array_size(merge) == 2 && left->size > 0 && right->size > 0;
    }
    Text both = json_text(merge);
    size_t size = strcspn(both.data, " ");
    *left = text_slice(both, 0, size);
    *right = text_slice(both, size_min(size + 1, both.size), both.size);
    return size > 0 && both.data[size] == ' ' && right->size > 0;
}

static void read_merge(Cutter *cutter, Spec spec, const json_t *json, uint32_t rank) {
    Text left, right, prefix = cutter->bpe.prefix;
    if (!read_pair(json, &left, &right) || right.size < prefix.size) {
        spec_reject(spec, "merge %u is not a pair of tokens", rank);
        return;
    }
    Arena *scratch = &spec.loader->run->scratch;
    ArenaMark mark = arena_mark(scratch);
    size_t size = left.size + right.size - prefix.size;
    char *joined = arena_alloc(scratch, size, 1);
    if (!joined)
        return;
    memcpy(mempcpy(joined, left.data, left.size), right.data + prefix.size, size - left.size);
    const Vocab *vocab = &cutter->vocab;
    Merge merge = {vocab_find(vocab, left), vocab_find(vocab, right),
                   vocab_find(vocab, (Text){joined, size}), rank};
    arena_release(scratch, mark);
    if (merge.left < 0 || merge.right < 0 || merge.joined < 0)
        spec_reject(spec,
                    "merge %u (\"%.*s\" and \"%.40s\") needs a token that the vocabulary lacks",
                    rank, (int)size_min(left.size, 40), left.data, right.data);
    else
        *slot_of(cutter, merge.left, merge.right) = merge;
}

void bpe_read(Spec spec, void *target) {
    Cutter *cutter = target;
    cutter->cut = cut;
    const json_t *dropout = spec_get(spec, "dropout");
    if (dropout && (!json_is_number(dropout) || json_number_value(dropout) != 0))
        spec_refuse(spec, "`dropout`");
    cutter->bpe.prefix = spec_text(spec, "continuing_subword_prefix", "");
    cutter->bpe.suffix = spec_text(spec, "end_of_word_suffix", "");
    if (cutter->bpe.prefix.size > MAX_AFFIX_SIZE || cutter->bpe.suffix.size > MAX_AFFIX_SIZE)
        spec_refuse(spec, "a prefix or suffix of more than %d bytes", MAX_AFFIX_SIZE);
    cutter->bpe.fuses_unknown = spec_flag(spec, "fuse_unk", false);
    cutter->bpe.drops_unknown = !spec_get(spec, "unk_token");
    cutter->bpe.prefers_whole_words = spec_flag(spec, "ignore_merges", false);
    vocab_read(&cutter->vocab, spec);
    cutter->unknown_id = vocab_read_id(&cutter->vocab, spec, "unk_token", false);
    cutter_read_byte_fallback(cutter, spec);

    const json_t *merges = spec_need(spec, "merges", JSON_ARRAY);
    size_t n_merges = json_array_size(merges), n_slots = 2;
    for (cutter->bpe.hash_shift = 63; n_slots < 2 * n_merges; n_slots *= 2)
        cutter->bpe.hash_shift--;
    cutter->bpe.merges = ARENA_NEW(spec.loader->arena, Merge, n_slots);
    for (size_t i = 0; i < n_merges && spec_ok(spec); i++)
        read_merge(cutter, spec, json_array_get(merges, i), (uint32_t)i + 1);
}
