/* What must hold of any tokenizer on any text. Shared by the tokenizers' two fuzz targets. */
#pragma once

#include <stdlib.h>

#include "core/base/size.h"
#include "core/text/tokenizer.h"
#include "core/text/unicode.h"
#include "tests/fuzz/support/fuzz.h"

static inline void require_text(const Run *run, Text text) {
    require(text.data ? utf8_is_valid(text) && text.data[text.size] == '\0' : !run_ok(run));
}

/* Returns whether the tokenizer took the text. */
static inline bool use_tokenizer(const Tokenizer *tokenizer, Text text, const Text *pair,
                                 const EncodeOptions *options) {
    Run run;
    run_start(&run, &(RunOptions){.max_memory = 256 * MIB, .timeout = 10});
    Encoding encoding;
    bool ok = tokenizer_encode(&run, tokenizer, text, pair, options, &encoding);
    require(ok == run_ok(&run));
    require(options->max_tokens == 0 || encoding.n_tokens <= options->max_tokens);
    int32_t *ids = ARENA_NEW(&run.kept, int32_t, encoding.n_tokens);
    for (size_t i = 0; ids && i < encoding.n_tokens; i++) {
        Token token = encoding.tokens[i];
        require(token.id >= 0 && (size_t)token.id < tokenizer_size(tokenizer));
        require(token.start <= token.end);
        require(token.end <= (pair && token.sequence == 1 ? pair->size : text.size));
        require_text(&run, tokenizer_piece(&run.kept, tokenizer, ids[i] = token.id));
    }
    if (ids)
        require_text(&run, tokenizer_decode(&run, tokenizer, ids, encoding.n_tokens, false));

    int32_t any_ids[32]; /* in an order that no text would give */
    size_t n_ids = size_min(text.size, COUNT_OF(any_ids));
    for (size_t i = 0; i < n_ids; i++)
        any_ids[i] = (uint8_t)text.data[i] * (int32_t)(i % 3) - 1;
    require_text(&run, tokenizer_decode(&run, tokenizer, any_ids, n_ids, true));
    run_finish(&run);
    return ok;
}
