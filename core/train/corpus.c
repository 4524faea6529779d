#include "core/train/corpus.h"

#include <stdio.h>
#include <xxhash.h>

#include "core/io/file.h"
#include "core/io/gzip.h"

/* The number of the last line that is not blank. */
static size_t last_filled(const Lines *lines) {
    size_t number = lines->n_lines;
    while (number > 0 && lines->lines[number - 1].size == 0)
        number--;
    return number;
}

static Text read_bytes(Arena *arena, const char *path) {
    Text bytes = file_read(path, arena);
    return bytes.data ? gzip_unpack(arena, path, bytes) : bytes;
}

static bool read_lines(Run *run, const char *path, Reading reading, Lines *lines) {
    Text bytes = read_bytes(&run->kept, path);
    if (!bytes.data || !lines_split(&run->kept, path, bytes, reading, lines))
        return false;
    return lines_count_filled(lines) > 0 ||
           run_invalid(run, "empty_corpus", NULL,
                       "%s has no text. Give a file with one example on each line.", path);
}

/* Gives `shorter` its blank lines where `longer` has them. */
static bool respace(Run *run, Lines *shorter, const Lines *longer) {
    Text *lines = arena_alloc(&run->kept, longer->n_lines, sizeof *lines);
    const Text *next = shorter->lines;
    for (size_t i = 0; lines && i < longer->n_lines; i++) {
        while (longer->lines[i].size > 0 && next->size == 0)
            next++;
        lines[i] = longer->lines[i].size > 0 ? *next++ : longer->lines[i];
    }
    shorter->lines = lines;
    shorter->n_lines = longer->n_lines;
    return lines != NULL;
}

static bool refuse_unequal(Run *run, const Lines *shorter, const Lines *longer) {
    char hint[128] = "";
    if (shorter->n_stray_returns)
        snprintf(hint, sizeof hint,
                 " The shorter has a carriage return in line %zu, which ends no line where others "
                 "end in LF.",
                 shorter->first_stray_return);
    return run_invalid(run, "unequal_lines", NULL,
                       "%s has %zu lines, but %s has %zu, so line %zu has no partner.%s Each line "
                       "must translate the same line of the other file.",
                       longer->path, longer->n_lines, shorter->path, shorter->n_lines,
                       shorter->n_lines + 1, hint);
}

/*
 * Blank lines in different places may stand for missing translations, or be strays that happen to
 * leave the files as long as each other. Returns the first pair that depends on which, or 0.
 */
static size_t find_doubt(const Corpus *corpus) {
    size_t n_source = 0, n_target = 0, first = 0;
    for (size_t i = 0; i < corpus->target.n_lines; i++) {
        bool has_source = corpus->source.lines[i].size, has_target = corpus->target.lines[i].size;
        if (!first && has_source && has_target && n_source != n_target)
            first = i + 1;
        n_source += has_source;
        n_target += has_target;
    }
    return n_source == n_target ? first : 0;
}

/* Files of unequal length pair up only if nothing but blank lines makes the difference. */
static bool pair_up(Run *run, Corpus *corpus) {
    bool is_source_shorter = corpus->source.n_lines < corpus->target.n_lines;
    Lines *shorter = is_source_shorter ? &corpus->source : &corpus->target;
    Lines *longer = is_source_shorter ? &corpus->target : &corpus->source;
    if (shorter->n_lines == longer->n_lines || last_filled(shorter) == last_filled(longer)) {
        longer->n_lines = shorter->n_lines;
        corpus->first_doubtful = find_doubt(corpus);
        return true;
    }
    return lines_count_filled(shorter) == lines_count_filled(longer)
               ? respace(run, shorter, longer)
               : refuse_unequal(run, shorter, longer);
}

bool corpus_read(Run *run, const char *source_path, const char *target_path, Reading reading,
                 Corpus *corpus) {
    *corpus = (Corpus){0};
    return (!source_path || read_lines(run, source_path, reading, &corpus->source)) &&
           read_lines(run, target_path, reading, &corpus->target) &&
           (!source_path || pair_up(run, corpus));
}

static bool read_table(Run *run, const char *path, const PairsFormat *format, Corpus *corpus) {
    ArenaMark mark = arena_mark(&run->scratch);
    Text bytes = read_bytes(&run->scratch, path);
    bool ok = bytes.data && pairs_split(run, path, bytes, format, &corpus->source, &corpus->target,
                                        &corpus->table);
    arena_release(&run->scratch, mark);
    return ok;
}

bool corpus_is_copy(const Corpus *corpus) {
    size_t n_same = 0;
    for (size_t i = 0; i < corpus->source.n_lines; i++)
        n_same += corpus->source.lines[i].size > 0 &&
                  text_equals(corpus->source.lines[i], corpus->target.lines[i]);
    return 2 * n_same > lines_count_filled(&corpus->source);
}

/* A blank line counts only if its partner is not blank, since it then decides what is paired. */
static uint64_t hash_lines(const Lines *lines, const Lines *partner) {
    uint64_t hash = 0;
    for (size_t i = 0; i < lines->n_lines; i++)
        if (lines->lines[i].size > 0 || (partner->n_lines && partner->lines[i].size > 0))
            hash = XXH3_64bits_withSeed(lines->lines[i].data, lines->lines[i].size, hash);
    return hash;
}

static bool read_hashed(Run *run, const CorpusFiles *files, CorpusFile source, CorpusFile target,
                        Corpora *corpora, Corpus *corpus) {
    const char *const *paths = files->paths;
    if (!paths[target])
        return true;
    if (!(files->is_table[target]
              ? read_table(run, paths[target], &files->format, corpus)
              : corpus_read(run, paths[source], paths[target], corpora->reading, corpus)))
        return false;
    corpora->hashes[source] = hash_lines(&corpus->source, &corpus->target);
    corpora->hashes[target] = hash_lines(&corpus->target, &corpus->source);
    return true;
}

bool corpora_read(Run *run, const CorpusFiles *files, Reading reading, Corpora *corpora) {
    *corpora = (Corpora){.reading = reading};
    return read_hashed(run, files, FILE_SOURCE, FILE_TARGET, corpora, &corpora->training) &&
           read_hashed(run, files, FILE_VALIDATION_SOURCE, FILE_VALIDATION_TARGET, corpora,
                       &corpora->validation) &&
           pairs_check_order(&corpora->validation.table, &corpora->training.table, &run->error);
}
