/*
 * Every committed tokenizer takes any text. The first three bytes choose the tokenizer and the
 * options, and a form feed starts the pair. It runs from the project's root.
 */
#include <glob.h>

#include "tests/fuzz/tokenizer_use.h"

static const Tokenizer *choose_tokenizer(uint8_t choice) {
    static Tokenizer *tokenizers[32];
    static size_t count;
    if (count == 0) {
        glob_t folders;
        require(glob("tests/fixtures/tokenizers/*/", 0, NULL, &folders) == 0);
        for (; count < folders.gl_pathc && count < COUNT_OF(tokenizers); count++)
            require((tokenizers[count] = tokenizer_load(folders.gl_pathv[count], &(Error){0})) !=
                    NULL);
        globfree(&folders);
        require(count > 0);
    }
    return tokenizers[choice % count];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 3)
        return 0;
    Text text = {(const char *)data + 3, size - 3}, pair = {0};
    if (!utf8_is_valid(text))
        return 0;
    const char *form_feed = memchr(text.data, '\f', text.size);
    if (form_feed) {
        pair = text_slice(text, (size_t)(form_feed - text.data) + 1, text.size);
        text.size -= pair.size + 1;
    }
    EncodeOptions options = {.add_special_tokens = data[1] & 1,
                             .is_target = data[1] & 2,
                             .max_tokens = data[2] < 4 ? 0 : data[2],
                             .offset_unit = (OffsetUnit)(data[1] / 4 % 3)};
    require(use_tokenizer(choose_tokenizer(data[0]), text, form_feed ? &pair : NULL, &options));
    return 0;
}
