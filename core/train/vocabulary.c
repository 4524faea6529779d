#include "core/train/vocabulary.h"

#include <sys/stat.h>

#include "core/families/trained.h"
#include "core/io/file.h"
#include "core/text/learn/learn.h"

bool vocabulary_read(Run *run, const char *path, Vocabulary *vocabulary) {
    if (!path)
        return true;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        path = arena_printf(&run->kept, "%s/" TRAINED_TOKENIZER, path);
    Text json = path ? file_read(path, &run->kept) : (Text){0};
    /* The text is saved with the model, and the tokenizers library refuses a byte order mark. */
    *vocabulary = (Vocabulary){text_skip_bom(json), path};
    return run_ok(run);
}

static bool complete(Run *run, Vocabulary *vocabulary, const Passages *passages, size_t n_passages,
                     const LearnOptions *options) {
    if (!vocabulary->json.data)
        *vocabulary = (Vocabulary){learn_vocabulary(run, passages, n_passages, options),
                                   "the learned vocabulary"};
    return run_ok(run) && (vocabulary->tokenizer =
                               tokenizer_parse(vocabulary->json, vocabulary->name, &run->error));
}

static bool check_sharing(Run *run, const Vocabulary *source, const Vocabulary *target) {
    Difference difference = tokenizer_compare(source->tokenizer, target->tokenizer);
    return !difference.text[0] ||
           run_invalid(run, "different_vocabularies", NULL,
                       "Source and target cannot share an embedding table, since %s and %s are "
                       "different vocabularies: %s. One row would stand for two tokens. Add "
                       "--separate-vocabularies, or use one tokenizer for both.",
                       source->name, target->name, difference.text);
}

bool vocabularies_complete(Run *run, Vocabularies *vocabularies, const Recipe *recipe,
                           int64_t target_size, const Corpus *corpus) {
    Vocabulary *source = &vocabularies->source, *target = &vocabularies->target;
    Passages sides[] = {{corpus->source.lines, corpus->source.n_lines},
                        {corpus->target.lines, corpus->target.n_lines}};
    LearnOptions options = {.vocab_size = recipe->vocab_size,
                            .min_count = recipe->min_count,
                            .isolates_digits = recipe->splits_digits,
                            .is_language_model = corpus->source.n_lines == 0};
    bool is_apart = recipe->separates_vocabularies;
    if (!complete(run, source, sides, is_apart ? 1 : 2, &options))
        return false;
    if (!is_apart && !target->json.data)
        return true;
    if (target_size >= 0)
        options.vocab_size = (size_t)target_size;
    return complete(run, target, &sides[1], 1, &options) &&
           (is_apart || check_sharing(run, source, target));
}

void vocabularies_free(Vocabularies *vocabularies) {
    tokenizer_free(vocabularies->source.tokenizer);
    tokenizer_free(vocabularies->target.tokenizer);
}

bool vocabulary_frames_prompts(Run *run, const Vocabulary *vocabulary, int32_t start) {
    Encoding frame;
    return tokenizer_encode(run, vocabulary->tokenizer, text_of(""), NULL,
                            &(EncodeOptions){.add_special_tokens = true}, &frame) &&
           frame.n_tokens == 1 && frame.tokens[0].id == start;
}

/* The id of the first of `spellings` that is a special token. */
static int32_t find_special(Run *run, const Tokenizer *tokenizer, const char *const *spellings) {
    ArenaMark mark = arena_mark(&run->scratch);
    int32_t found = NO_ID, n_ids = (int32_t)tokenizer_size(tokenizer);
    for (; *spellings && found == NO_ID; spellings++) {
        for (int32_t id = 0; id < n_ids && found == NO_ID; id++) {
            if (!tokenizer_is_special(tokenizer, id))
                continue;
            Text piece = tokenizer_piece(&run->scratch, tokenizer, id);
            if (piece.data && strcmp(piece.data, *spellings) == 0)
                found = id;
        }
    }
    arena_release(&run->scratch, mark);
    return found;
}

SpecialIds vocabulary_find_specials(Run *run, const Vocabulary *vocabulary) {
    static const char *const BOS[] = {"<s>", "<bos>", "[BOS]", "[CLS]", "<|begin_of_text|>", NULL};
    static const char *const EOS[] = {"</s>",          "<eos>",           "[EOS]", "[SEP]",
                                      "<|endoftext|>", "<|end_of_text|>", NULL};
    static const char *const PAD[] = {"<pad>", "[PAD]", NULL};
    const Tokenizer *tokenizer = vocabulary->tokenizer;
    return (SpecialIds){find_special(run, tokenizer, BOS), find_special(run, tokenizer, EOS),
                        find_special(run, tokenizer, PAD)};
}
