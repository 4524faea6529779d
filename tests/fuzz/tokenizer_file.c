/*
 * Any files are either refused with a message, or give a tokenizer that is safe to use. The input
 * is the files below, in order, with a form feed and a newline between; an empty one is absent.
 */
#include <stdio.h>
#include <unistd.h>

#include "core/io/file.h"
#include "tests/fuzz/tokenizer_use.h"

static const char *const names[] = {
    "tokenizer.json",    "tokenizer_config.json",
    "added_tokens.json", "vocab.txt",
    "vocab.json",        "merges.txt",
    "source.spm",        "target.spm",
    "config.json",       "special_tokens_map.json",
    "spiece.model",      "sentencepiece.bpe.model",
    "tokenizer.model",
};

static void write_files(const char *folder, Text rest) {
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *end = memmem(rest.data, rest.size, "\f\n", 2);
        size_t size = end ? (size_t)(end - rest.data) : rest.size;
        if (size > 0) {
            FILE *file = fopen(path_join(folder, names[i]).text, "wb");
            require(file && fwrite(rest.data, 1, size, file) == size && fclose(file) == 0);
        }
        rest = text_slice(rest, end ? size + 2 : size, rest.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char folder[] = "/tmp/attnd-fuzz-XXXXXX";
    require(mkdtemp(folder));
    write_files(folder, (Text){(const char *)data, size});
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_load(folder, &error);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlink(path_join(folder, names[i]).text);
    rmdir(folder);

    require(!tokenizer == (error.kind != ERROR_NONE));
    if (tokenizer) {
        Text text = text_of(" ab aab<s> A b's [UNK]  12\n\x01 é e\u0301 안 猫🙂ﬁ ");
        Text pair = text_of(">>a<< b");
        use_tokenizer(tokenizer, text, NULL, &(EncodeOptions){.offset_unit = OFFSET_UTF16});
        use_tokenizer(tokenizer, text, &pair, &(EncodeOptions){true, true, 9, OFFSET_BYTE});
    }
    tokenizer_free(tokenizer);
    return 0;
}
