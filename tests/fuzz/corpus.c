/* Any file is refused with a message, or gives lines that their own vocabulary spells exactly. */
#include "core/text/learn/learn.h"
#include "core/text/lines.h"
#include "core/text/tokenizer.h"
#include "core/text/unicode.h"
#include "tests/fuzz/support/fuzz.h"

static bool contains(Text text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part));
}

static void check_line(Run *run, const Tokenizer *tokenizer, Text line) {
    require(utf8_is_valid(line) && !contains(line, "\n") && !contains(line, "\r"));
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Run run;
    run_start(&run, NULL);
    Lines lines;
    LearnOptions options = {size % 300, .min_count = size % 3, .isolates_digits = size % 7 == 0};
    Text json = {0};
    if (lines_split(&run.kept, "fuzzed", (Text){(const char *)data, size}, READING_CLEANED, &lines))
        json = learn_vocabulary(&run, &(Passages){lines.lines, lines.n_lines}, 1, &options);
    require(run.error.kind == (json.data ? ERROR_NONE : ERROR_INVALID));
    if (json.data) {
        Tokenizer *tokenizer = tokenizer_parse(json, "learned", &run.error);
        require(tokenizer && tokenizer_size(tokenizer) <= options.vocab_size);
        for (size_t i = 0; i < lines.n_lines; i++)
            check_line(&run, tokenizer, lines.lines[i]);
        tokenizer_free(tokenizer);
    }
    run_finish(&run);
    return 0;
}
