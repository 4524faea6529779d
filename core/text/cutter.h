/* What tokenizer.json calls the model: it cuts one word into tokens. */
#pragma once

#include "core/text/trie.h"
#include "core/text/work.h"

/* A token, and the bytes of the word that it stands for. */
typedef struct {
    int32_t id;
    uint32_t start, end;
} Cut;

typedef struct Merge Merge;
typedef struct Cutter Cutter;

/* `word` is not empty. Fills an empty list of Cut. */
typedef void CutWord(Work *work, const Cutter *cutter, Text word, WorkList *cuts);

struct Cutter {
    CutWord *cut;
    Vocab vocab;
    int32_t unknown_id;    /* or -1 */
    int32_t byte_ids[256]; /* of <0x00> and so on, or -1 */
    bool has_byte_fallback;
    union {
        struct {
            Trie trie;
            uint32_t inner_root; /* the node after "##" */
            size_t max_chars;
        } wordpiece;
        struct {
            Merge *merges; /* a hash table */
            int hash_shift;
            Text prefix, suffix; /* of tokens that continue a word, and that end one */
            bool fuses_unknown, drops_unknown, prefers_whole_words;
        } bpe;
        struct {
            Trie trie; /* its ids index `scores` */
            const double *scores;
            double unknown_score;
            bool is_single_precision; /* as SentencePiece is, which decides near ties */
        } unigram;
    };
};

/* Reads the document's "model". */
void cutter_read(Cutter *cutter, Spec document);

/* `target` is a Cutter. */
void wordpiece_read(Spec spec, void *target);
void bpe_read(Spec spec, void *target);
void unigram_read(Spec spec, void *target);

/* Makes a cutter that has its vocabulary cut by these pieces. It keeps `scores`. */
void unigram_build(Cutter *cutter, Spec spec, Entry *pieces, size_t n_pieces, const double *scores);

/* Reads "byte_fallback", once the vocabulary is there. */
void cutter_read_byte_fallback(Cutter *cutter, Spec spec);

/* Whether byte fallback is on and has a token for each of these bytes. */
bool cutter_has_bytes(const Cutter *cutter, Text bytes);

/* An id of -1 stands for the unknown token, and fails if there is none. */
void cutter_add(Work *work, const Cutter *cutter, WorkList *cuts, int32_t id, size_t start,
                size_t end);
