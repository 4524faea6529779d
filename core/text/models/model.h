/*
 * What tokenizer.json calls the model: a vocabulary, and the algorithm that turns one word into its
 * tokens. It sees a word's bytes alone, and encode.c maps their positions back to the user's text.
 */
#pragma once

#include "core/text/models/trie.h"
#include "core/text/workspace.h"

/* A token, and the bytes of the word that it stands for. */
typedef struct {
    int32_t id;
    uint32_t start, end;
} Subword;

typedef struct Merge Merge;
typedef struct SubwordModel SubwordModel;

/* `word` is not empty. Fills an empty list of Subword. */
typedef void TokenizeWord(Workspace *ws, const SubwordModel *model, Text word, List *subwords);

struct SubwordModel {
    TokenizeWord *tokenize;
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
void subword_model_read(SubwordModel *model, Section document);

/* `target` is a SubwordModel. */
void wordpiece_read(Section section, void *target);
void bpe_read(Section section, void *target);
void unigram_read(Section section, void *target);

/* Makes a model that has its vocabulary segment words into these pieces. It keeps `scores`. */
void unigram_build(SubwordModel *model, Section section, Entry *pieces, size_t n_pieces,
                   const double *scores);

/* Reads "byte_fallback", once the vocabulary is there. */
void subword_model_read_byte_fallback(SubwordModel *model, Section section);

/* Whether byte fallback is on and has a token for each of these bytes. */
bool subword_model_has_bytes(const SubwordModel *model, Text bytes);

/* An id of -1 stands for the unknown token, and fails if there is none. */
void subword_add(Workspace *ws, const SubwordModel *model, List *subwords, int32_t id, size_t start,
                 size_t end);
