/*
 * Any file is refused with a message, or gives lines that their own vocabulary spells exactly. As a
 * table it is refused, or gives two sides of clean lines; and if its lines are quoted as cells,
 * they come back.
 */
#include "core/base/size.h"
#include "core/io/gzip.h"
#include "core/text/learn/learn.h"
#include "core/text/lines.h"
#include "core/text/tokenizer.h"
#include "core/text/unicode.h"
#include "core/train/pairs.h"
#include "tests/fuzz/support/fuzz.h"

static bool contains(Text text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part));
}

static bool is_one_line(Text line) {
    return utf8_is_valid(line) && !contains(line, "\n") && !contains(line, "\r");
}

static void check_line(Run *run, const Tokenizer *tokenizer, Text line) {
    require(is_one_line(line));
    Encoding encoding;
    require(tokenizer_encode(run, tokenizer, line, NULL, &(EncodeOptions){0}, &encoding));
    int32_t *ids = ARENA_NEW(&run->kept, int32_t, encoding.n_tokens);
    bool is_plain = !contains(line, SPACE_MARKER);
    for (size_t i = 0; i < encoding.n_tokens; i++) {
        ids[i] = encoding.tokens[i].id;
        is_plain &= ids[i] >= N_LEARNED_SPECIALS;
        require(ids[i] != LEARNED_UNKNOWN || contains(line, "<unk>"));
    }
    Text decoded = tokenizer_decode(run, tokenizer, ids, encoding.n_tokens, false);
    require(!is_plain || text_equals(decoded, line));
}

static void check_table(Text bytes) {
    static const char *const COLUMNS[] = {NULL, NULL, "2,1", "en,3"};
    static const char *const DELIMITERS[] = {NULL, NULL, "tab", ",", ";"};
    PairsFormat format = {COLUMNS[bytes.size % 4], DELIMITERS[bytes.size % 5],
                          (unsigned)(bytes.size % 3), (unsigned)(bytes.size % 7 % 3)};
    Run run;
    run_start(&run, NULL);
    Lines source, target;
    PairsLayout layout;
    bool ok = pairs_split(&run, "fuzzed", bytes, &format, &source, &target, &layout);
    require(run.error.kind == (ok ? ERROR_NONE : ERROR_INVALID));
    require(!ok || (source.n_lines == target.n_lines && layout.columns[0] != layout.columns[1]));
    for (size_t i = 0; ok && i < source.n_lines; i++)
        require(is_one_line(source.lines[i]) && is_one_line(target.lines[i]));
    run_finish(&run);
}

/* Writes each line as the first cell of a row, as a spreadsheet would. */
static void check_round_trip(Run *run, const Lines *lines, size_t size) {
    char *saved = arena_alloc(&run->kept, 16 * size + 32, 1), *end = stpcpy(saved, "en,de\n");
    for (const Text *line = lines->lines; line < lines->lines + lines->n_lines; line++) {
        *end++ = '"';
        for (size_t i = 0; i < line->size; i++)
            end = mempcpy(end, line->data[i] == '"' ? "\"\"" : line->data + i,
                          1 + (line->data[i] == '"'));
        end = stpcpy(end, "\",x\n");
    }
    end = stpcpy(end, "a,x\n"); /* a table with no pair is refused */
    Lines source, target;
    require(pairs_split(run, "saved", (Text){saved, (size_t)(end - saved)},
                        &(PairsFormat){"en,de", ","}, &source, &target, &(PairsLayout){0}));
    for (size_t i = 0; i < lines->n_lines; i++) /* but for those that start with white space */
        require(spaces_after(lines->lines[i], 0) > 0 ||
                text_equals(source.lines[i + 1], lines->lines[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Run run;
    run_start(&run, NULL);
    Lines lines;
    LearnOptions options = {size % 300, .min_count = size % 3, .isolates_digits = size % 7 == 0};
    Text json = {0};
    Text bytes = gzip_unpack(&run.kept, "fuzzed", (Text){(const char *)data, size});
    if (bytes.size > 8 * KIB) /* that would only be slower */
        bytes.size = 8 * KIB;
    if (bytes.data)
        check_table(bytes);
    if (bytes.data && lines_split(&run.kept, "fuzzed", bytes, READING_CLEANED, &lines))
        json = learn_vocabulary(&run, &(Passages){lines.lines, lines.n_lines}, 1, &options);
    require(run.error.kind == (json.data ? ERROR_NONE : ERROR_INVALID));
    if (json.data) {
        Tokenizer *tokenizer = tokenizer_parse(json, "learned", &run.error);
        require(tokenizer && tokenizer_size(tokenizer) <= options.vocab_size);
        for (size_t i = 0; i < lines.n_lines; i++)
            check_line(&run, tokenizer, lines.lines[i]);
        tokenizer_free(tokenizer);
        if (lines.n_lines > 0)
            check_round_trip(&run, &lines, bytes.size);
    }
    run_finish(&run);
    return 0;
}
