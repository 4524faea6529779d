#include "core/train/corpus.h"

#include <stdio.h>

#include "core/base/size.h"
#include "core/io/file.h"

static size_t count_filled(const Lines *lines) {
    size_t count = 0;
    for (size_t i = 0; i < lines->n_lines; i++)
        count += lines->lines[i].size > 0;
    return count;
}

/* The number of the last line that is not blank. */
static size_t last_filled(const Lines *lines) {
    size_t number = lines->n_lines;
    while (number > 0 && lines->lines[number - 1].size == 0)
        number--;
    return number;
}

static bool read_lines(Run *run, const char *path, Lines *lines) {
    Text bytes = file_read(path, &run->kept);
    if (!bytes.data || !lines_split(&run->kept, path, bytes, lines))
        return false;
    return count_filled(lines) > 0 ||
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
    char hint[96] = "";
    if (longer->first_lone_return)
        snprintf(hint, sizeof hint, " A carriage return ends its line %zu, and may be a stray.",
                 longer->first_lone_return);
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
    return count_filled(shorter) == count_filled(longer) ? respace(run, shorter, longer)
                                                         : refuse_unequal(run, shorter, longer);
}

bool corpus_read(Run *run, const char *source_path, const char *target_path, Corpus *corpus) {
    *corpus = (Corpus){0};
    return (!source_path || read_lines(run, source_path, &corpus->source)) &&
           read_lines(run, target_path, &corpus->target) && (!source_path || pair_up(run, corpus));
}

/* A language model's tokenizer would put BOS first, which the decoder reads anyway. */
typedef enum { AS_SOURCE, AS_TARGET, AS_PROSE } Use;

static Ids encode_line(Run *run, const Coding *coding, const Lines *lines, size_t i, Use use) {
    const Tokenizer *tokenizer = use == AS_SOURCE ? coding->source : coding->target;
    EncodeOptions options = {.add_special_tokens = use != AS_PROSE, .is_target = use == AS_TARGET};
    ArenaMark kept = arena_mark(&run->kept), scratch = arena_mark(&run->scratch);
    Encoding encoding;
    if (!tokenizer_encode(run, tokenizer, lines->lines[i], NULL, &options, &encoding)) {
        error_add_context(&run->error, "%s: line %zu", lines->path, i + 1);
        return (Ids){0};
    }
    size_t count = encoding.n_tokens;
    count += use != AS_SOURCE && (count == 0 || encoding.tokens[count - 1].id != coding->eos);
    /* A Token is six times the size of its id, so only the ids are kept. */
    int32_t *ids = arena_alloc(&run->scratch, count, sizeof *ids);
    for (size_t t = 0; ids && t < count; t++)
        ids[t] = t < encoding.n_tokens ? encoding.tokens[t].id : coding->eos;
    arena_release(&run->kept, kept);
    const int32_t *items = arena_copy(&run->kept, ids, count * sizeof *ids);
    arena_release(&run->scratch, scratch);
    return (Ids){items, items ? count : 0};
}

void dataset_add(Dataset *dataset, Example example) {
    dataset->examples[dataset->n_examples++] = example;
    dataset->n_source_tokens += example.source.count;
    dataset->n_target_tokens += example.target.count;
}

static void skip(size_t *count, size_t *first_number, size_t i) {
    if ((*count)++ == 0)
        *first_number = i + 1;
}

static void encode_pairs(Run *run, const Corpus *corpus, const Coding *coding, Dataset *dataset) {
    dataset->examples = arena_alloc(&run->kept, corpus->target.n_lines, sizeof(Example));
    for (size_t i = 0; i < corpus->target.n_lines && run_continue(run); i++) {
        bool has_source = corpus->source.lines[i].size, has_target = corpus->target.lines[i].size;
        if (!has_source || !has_target) {
            if (has_source || has_target)
                skip(&dataset->n_half_blank, &dataset->first_half_blank, i);
            else
                dataset->n_blank++;
            continue;
        }
        Example example = {encode_line(run, coding, &corpus->source, i, AS_SOURCE)};
        if (run_ok(run))
            example.target = encode_line(run, coding, &corpus->target, i, AS_TARGET);
        if (example.source.count == 0) /* a normalizer may delete all of a line */
            skip(&dataset->n_half_blank, &dataset->first_half_blank, i);
        else if (size_max(example.source.count, example.target.count) > coding->max_tokens)
            skip(&dataset->n_too_long, &dataset->first_too_long, i);
        else
            dataset_add(dataset, example);
    }
}

static void encode_prose(Run *run, const Lines *text, const Coding *coding, Dataset *dataset) {
    Ids *lines = ARENA_NEW(&run->kept, Ids, text->n_lines);
    size_t n_examples = 0;
    for (size_t i = 0; i < text->n_lines && run_continue(run); i++) {
        if (text->lines[i].size > 0)
            lines[i] = encode_line(run, coding, text, i, AS_PROSE);
        else
            dataset->n_blank++;
        n_examples += size_div_up(lines[i].count, coding->max_tokens);
    }
    dataset->examples = arena_alloc(&run->kept, n_examples, sizeof(Example));
    for (size_t i = 0; dataset->examples && i < text->n_lines; i++)
        for (Ids piece, rest = lines[i]; rest.count > 0; rest.count -= piece.count) {
            piece = (Ids){rest.items, size_min(rest.count, coding->max_tokens)};
            dataset_add(dataset, (Example){.target = piece});
            rest.items += piece.count;
        }
}

bool corpus_encode(Run *run, const Corpus *corpus, const Coding *coding, Dataset *dataset) {
    *dataset = (Dataset){0};
    if (corpus->source.n_lines > 0)
        encode_pairs(run, corpus, coding, dataset);
    else
        encode_prose(run, &corpus->target, coding, dataset);
    return run_ok(run);
}
