#include "server/cli/flags.h"

#include <ctype.h>

const Options OPTIONS_DEFAULT = {
    .host = "127.0.0.1",
    .port = 8080,
    .threads = OPTION_AUTO,
    .kernels = "auto",
    .limits = LIMITS_DEFAULT,
    .memory_budget = OPTION_AUTO,
    .prefix_cache = OPTION_AUTO,
    .max_concurrent = OPTION_AUTO,
    .max_queue = OPTION_AUTO,
    .max_connections = OPTION_AUTO,
    .min_rate = 64 * KIB,
    .client_timeout = 30,
    .idle_timeout = 75,  /* past the 60 s of most proxies, so that they close first */
    .drain_timeout = 25, /* within the 30 s that Kubernetes waits before it kills */
    .train.recipe = RECIPE_DEFAULT,
};

#define AT(field) offsetof(Options, field)
#define CORPUS(field) AT(train.corpus.field)
#define TABLE(field) AT(train.table.field)
#define RECIPE(field) AT(train.recipe.field)

enum { SERVE = COMMAND_SERVE, HEALTH = COMMAND_HEALTH, TRAIN = COMMAND_TRAIN };
enum { ANSWER = COMMAND_SERVE | COMMAND_CALL };

const Flag FLAGS[] = {
    {"--source", "FILE", FLAG_TEXT, TRAIN, CORPUS(source), "Sentences to translate, one a line",
     .heading = "Corpus"},
    {"--target", "FILE", FLAG_TEXT, TRAIN, CORPUS(target), "Their translations, line for line"},
    {"--pairs", "FILE", FLAG_TEXT, TRAIN, CORPUS(pairs), "Instead, both in one TSV or CSV table"},
    {"--text", "FILE", FLAG_TEXT, TRAIN, CORPUS(text), "Instead, text for a language model"},
    {"--validation-source", "FILE", FLAG_TEXT, TRAIN, CORPUS(validation_source),
     "As --source, to judge the model by"},
    {"--validation-target", "FILE", FLAG_TEXT, TRAIN, CORPUS(validation_target),
     "As --target, to judge the model by"},
    {"--validation-pairs", "FILE", FLAG_TEXT, TRAIN, CORPUS(validation_pairs),
     "As --pairs, to judge the model by"},
    {"--validation-text", "FILE", FLAG_TEXT, TRAIN, CORPUS(validation_text),
     "As --text, to judge the model by"},
    {"--hold-out", "FRACTION", FLAG_REAL, TRAIN, RECIPE(hold_out), "Else, the share kept for that",
     .most = 0.5},
    {"--row-tokens", "N", FLAG_COUNT, TRAIN, RECIPE(row_tokens), "The longest row", .least = 2,
     .most = 1 << 24},
    {"--join-lines", "", FLAG_SWITCH, TRAIN, RECIPE(joins_lines),
     "Fill each row with consecutive lines of --text"},

    {"--columns", "SOURCE,TARGET", FLAG_TEXT, TRAIN, TABLE(columns), "By name, or by number from 1",
     .heading = "Tables, where the file leaves it in doubt"},
    {"--header", "auto|yes|no", FLAG_CHOICE, TRAIN, TABLE(header),
     "Whether the first row names the columns"},
    {"--delimiter", "MARK", FLAG_TEXT, TRAIN, TABLE(delimiter),
     "tab, comma, semicolon, or another such as '|'"},
    {"--quotes", "auto|csv|text", FLAG_CHOICE, TRAIN, TABLE(quotes),
     "Whether they wrap cells, or are text"},

    {"--vocab-size", "N", FLAG_COUNT, TRAIN, RECIPE(vocab_size), "The most tokens to learn",
     .least = 5, .most = 1 << 24, .heading = "Vocabulary"},
    {"--min-count", "N", FLAG_COUNT, TRAIN, RECIPE(min_count), "Merge no pair that is rarer",
     .least = 1, .most = 0x1p40},
    {"--split-digits", "", FLAG_SWITCH, TRAIN, RECIPE(splits_digits),
     "Keep each digit a token of its own"},
    {"--tokenizer", "FILE", FLAG_TEXT, TRAIN, AT(train.tokenizer),
     "Use this tokenizer.json, and learn none"},
    {"--target-tokenizer", "FILE", FLAG_TEXT, TRAIN, AT(train.target_tokenizer),
     "Use this one for the target"},
    {"--separate-vocabularies", "", FLAG_SWITCH, TRAIN, RECIPE(separates_vocabularies),
     "Give each side its own tokens and table"},

    {"--config", "JSON|FILE", FLAG_TEXT, TRAIN, AT(train.config),
     "The model, as a request's `config`", .heading = "Recipe"},
    {"--batch-tokens", "N", FLAG_COUNT, TRAIN, RECIPE(batch_tokens),
     "Tokens in a batch, on its longer side", .least = 1, .most = 1 << 24},
    {"--learning-rate", "X", FLAG_REAL, TRAIN, RECIPE(learning_rate), "The rate at its peak",
     .least = 1e-12},
    {"--warmup", "N", FLAG_COUNT, TRAIN, RECIPE(warmup), "Steps to that peak", .least = 1,
     .most = 0x1p40},
    {"--cooldown", "FRACTION", FLAG_REAL, TRAIN, RECIPE(cooldown),
     "Last share, where the rate falls to 0", .most = 1},
    {"--label-smoothing", "X", FLAG_REAL, TRAIN, RECIPE(label_smoothing),
     "Probability spread over all tokens", .most = 0.99},
    {"--dropout", "X", FLAG_REAL, TRAIN, RECIPE(dropout), "Of embeddings and sublayers' outputs",
     .most = 0.99},
    {"--beta1", "X", FLAG_REAL, TRAIN, RECIPE(beta1), "Adam's decay of the mean", .most = 0.999999},
    {"--beta2", "X", FLAG_REAL, TRAIN, RECIPE(beta2), "Adam's decay of the square",
     .most = 0.999999},
    {"--epsilon", "X", FLAG_REAL, TRAIN, RECIPE(epsilon), "Added to Adam's denominator",
     .least = 1e-30, .most = 1},
    {"--weight-decay", "X", FLAG_REAL, TRAIN, RECIPE(weight_decay), "Decoupled, as in AdamW",
     .most = 10},
    {"--clip-norm", "X", FLAG_REAL, TRAIN, RECIPE(clip_norm), "The longest gradient; 0: any"},

    {"--out", "FOLDER", FLAG_TEXT, TRAIN, AT(train.out),
     "Gets the model, the checkpoint and the log", .heading = "Running"},
    {"--minutes", "X", FLAG_REAL, TRAIN, RECIPE(minutes), "Time for all of it; 10 unless --steps",
     .least = 1e-6},
    {"--steps", "N", FLAG_COUNT, TRAIN, RECIPE(steps), "Batches to learn from", .least = 1,
     .most = 0x1p40},
    {"--resume", "", FLAG_SWITCH, TRAIN, AT(train.resumes),
     "Continue from the checkpoint in --out"},
    {"--overwrite", "", FLAG_SWITCH, TRAIN, AT(train.overwrites),
     "Replace the model or the run in --out"},
    {"--validate-every", "N", FLAG_COUNT, TRAIN, RECIPE(validate_every),
     "Steps between validations", .least = 1, .most = 0x1p40},
    {"--checkpoint-every", "N", FLAG_COUNT, TRAIN, RECIPE(checkpoint_every),
     "Steps between checkpoints", .least = 1, .most = 0x1p40},
    {"--average", "N", FLAG_COUNT, TRAIN, RECIPE(n_averaged), "Checkpoints to average at the end",
     .least = 1, .most = 100},
    {"--seed", "N", FLAG_COUNT, TRAIN, RECIPE(seed), "Decides weights, order and dropout",
     .most = UINT32_MAX},

    {"--model", "[NAME=]SOURCE", FLAG_LIST, ANSWER, AT(models),
     "A folder or Hugging Face id; repeat for more", .heading = "Models"},
    {"--chat-template", "FILE", FLAG_TEXT, ANSWER, AT(chat_template),
     "Jinja, in place of each --model's own"},
    {"--threads", "N", FLAG_COUNT, ANSWER | TRAIN, AT(threads), "Threads that compute", .least = 1,
     .most = 1024},
    {"--kernels", "NAME", FLAG_TEXT, ANSWER | TRAIN, AT(kernels),
     "auto, plain, openblas or an instruction set"},
    {"--quantize", "none|int8", FLAG_CHOICE, ANSWER, AT(quantize),
     "Rounds each --model's weights, for speed"},

    {"--host", "ADDRESS", FLAG_TEXT, SERVE | HEALTH, AT(host),
     "Address; 0.0.0.0 or :: means every interface", .heading = "Serving"},
    {"--port", "N", FLAG_COUNT, SERVE | HEALTH, AT(port), "Port; 0 picks a free one",
     .most = 65535},
    {"--log-format", "text|json|none", FLAG_CHOICE, SERVE, AT(log_format),
     "Form of the line logged for each request"},
    {"--compress", "auto|always|never", FLAG_CHOICE, SERVE, AT(compress),
     "gzip; auto means for public addresses only"},

    {"--api-key", "KEY", FLAG_TEXT, SERVE, AT(api_key), "Require `Authorization: Bearer KEY`",
     .heading = "Access"},
    {"--api-key-file", "FILE", FLAG_TEXT, SERVE, AT(api_key_file), "Read that key from a file"},
    {"--cors-origin", "ORIGIN", FLAG_LIST, SERVE, AT(cors_origins),
     "A site whose pages may call, or none; repeat for more (default: *)"},
    {"--serve-weights", "", FLAG_SWITCH, SERVE, AT(serves_weights),
     "Answer /v1/weights, by which a client can copy a model"},

    {"--max-body", "SIZE", FLAG_BYTES, ANSWER, AT(limits.max_body), "Size of the body", .least = 1,
     .heading = "Limits on one request"},
    {"--max-depth", "N", FLAG_COUNT, ANSWER, AT(limits.max_depth), "Nesting of its JSON",
     .least = 1, .most = 1024},
    {"--max-batch", "N", FLAG_COUNT, ANSWER, AT(limits.max_batch), "Rows", .least = 1},
    {"--max-tokens", "N", FLAG_COUNT, ANSWER, AT(limits.max_tokens), "Tokens in a row", .least = 1},
    {"--max-values", "N", FLAG_COUNT, ANSWER, AT(limits.max_values), "Numbers in the reply",
     .least = 1},
    {"--max-memory", "SIZE", FLAG_BYTES, ANSWER, AT(limits.max_memory), "Working memory",
     .least = 1},
    {"--max-parameters", "N", FLAG_COUNT, ANSWER, AT(limits.max_parameters),
     "Parameters of a model built from `config`", .least = 1},
    {"--timeout", "SECONDS", FLAG_SECONDS, ANSWER, AT(limits.timeout),
     "Time to queue, compute and format", .least = 1e-3},

    {"--memory-budget", "SIZE", FLAG_BYTES, ANSWER, AT(memory_budget),
     "Memory for all requests together", .least = 1 << 20, .heading = "Load"},
    {"--prefix-cache", "SIZE", FLAG_BYTES, ANSWER, AT(prefix_cache),
     "Of that, for earlier prompts; 0 turns it off"},
    {"--max-concurrent", "N", FLAG_COUNT, SERVE, AT(max_concurrent),
     "Requests that share the threads", .least = 1, .most = 1 << 16},
    {"--max-queue", "N", FLAG_COUNT, SERVE, AT(max_queue), "Requests that wait; the next gets 429",
     .most = 1 << 16},
    {"--max-connections", "N", FLAG_COUNT, SERVE, AT(max_connections),
     "Open connections; the longest idle makes room", .least = 2, .most = 1 << 20},
    {"--client-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(client_timeout),
     "How far a client may fall behind --min-rate", .least = 1e-3},
    {"--min-rate", "SIZE", FLAG_BYTES, SERVE, AT(min_rate),
     "Bytes a second that a client must keep up", .least = 1},
    {"--idle-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(idle_timeout),
     "How long a connection is kept with no request", .least = 1e-3},
    {"--drain-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(drain_timeout),
     "How long requests may go on after SIGTERM"},
    {0},
};

_Static_assert(COUNT_OF(FLAGS) <= MOST_FLAGS, "Options.is_given has an item for each flag");

bool flag_is_for(const Flag *flag, CommandId command) {
    return flag->commands & command;
}

static bool is_within(const Flag *flag, size_t offset, size_t size) {
    return flag->offset >= offset && flag->offset < offset + size;
}

bool flag_is_corpus(const Flag *flag) {
    return is_within(flag, AT(train.corpus), sizeof(CorpusPaths));
}

bool flag_is_of_table(const Flag *flag) {
    return is_within(flag, AT(train.table), sizeof(PairsFormat));
}

bool flag_is_in_recipe(const Flag *flag) {
    return is_within(flag, AT(train.recipe), sizeof(Recipe));
}

static const void *default_of(const Flag *flag) {
    return (const char *)&OPTIONS_DEFAULT + flag->offset;
}

static bool is_auto(const Flag *flag, const void *value) {
    if (flag->type == FLAG_REAL)
        return *(const double *)value == OPTION_AUTO_REAL;
    return (flag->type == FLAG_COUNT || flag->type == FLAG_BYTES) &&
           *(const size_t *)value == OPTION_AUTO;
}

static bool takes_auto(const Flag *flag) {
    return is_auto(flag, default_of(flag));
}

static bool set_number(void *field, const Flag *flag, const char *text, Error *error) {
    static const char *const EXPECTED[] = {[FLAG_COUNT] = "a whole number, such as 8 or 64M",
                                           [FLAG_BYTES] = "a size, such as 4096, 32MiB or 1.5GB",
                                           [FLAG_SECONDS] = "a time, such as 60, 0.5 or 500ms",
                                           [FLAG_REAL] =
                                               "a number from 0 up, such as 2, 0.1 or 3e-4"};
    if (takes_auto(flag) && strcmp(text, "auto") == 0) {
        if (flag->type == FLAG_REAL)
            *(double *)field = OPTION_AUTO_REAL;
        else
            *(size_t *)field = OPTION_AUTO;
        return true;
    }
    double value;
    if (!quantity_parse(flag->type, text, &value))
        return usage_error(error, "\"%s\" is not %s.", text, EXPECTED[flag->type]);
    if (value < flag->least)
        return usage_error(error, "%s is too small; the least is %s.", text,
                           quantity_text(flag->type, flag->least).text);
    if (flag->most > 0 && value > flag->most)
        return usage_error(error, "%s is too large; the most is %s.", text,
                           quantity_text(flag->type, flag->most).text);
    if (flag->type == FLAG_SECONDS || flag->type == FLAG_REAL)
        *(double *)field = value;
    else
        *(size_t *)field = (size_t)value;
    return true;
}

static bool set_choice(unsigned *field, const Flag *flag, const char *text, Error *error) {
    const char *choice = flag->placeholder;
    for (unsigned index = 0; *choice; index++) {
        size_t size = strcspn(choice, "|");
        if (size == strlen(text) && memcmp(choice, text, size) == 0) {
            *field = index;
            return true;
        }
        choice += size + (choice[size] == '|');
    }
    return usage_error(error, "\"%s\" is not one of %s.", text, flag->placeholder);
}

static bool set_switch(bool *field, const char *text, Error *error) {
    *field = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
    return *field || strcmp(text, "false") == 0 || strcmp(text, "0") == 0 ||
           usage_error(error, "\"%s\" is not true or false.", text);
}

static bool append(StringList *list, const char *item, Error *error) {
    if (list->count == COUNT_OF(list->items))
        return usage_error(error, "takes at most %zu values.", COUNT_OF(list->items));
    list->items[list->count++] = item;
    return true;
}

bool flag_set(const Flag *flag, Options *options, const char *text, Error *error) {
    void *field = (char *)options + flag->offset;
    switch (flag->type) {
    case FLAG_TEXT:
        *(const char **)field = text;
        return true;
    case FLAG_SWITCH:
        return set_switch(field, text, error);
    case FLAG_LIST:
        return append(field, text, error);
    case FLAG_CHOICE:
        return set_choice(field, flag, text, error);
    default:
        return set_number(field, flag, text, error);
    }
}

static QuantityText spell_choice(const Flag *flag, unsigned index) {
    const char *choice = flag->placeholder;
    for (; index > 0; index--)
        choice += strcspn(choice, "|") + 1;
    QuantityText word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(choice, "|"), choice);
    return word;
}

QuantityText flag_spell(const Flag *flag, const Options *options) {
    const void *value = (const char *)options + flag->offset;
    if (is_auto(flag, value))
        return (QuantityText){"auto"};
    if (flag->type == FLAG_CHOICE)
        return spell_choice(flag, *(const unsigned *)value);
    if (flag->type == FLAG_SWITCH)
        return *(const bool *)value ? (QuantityText){"true"} : (QuantityText){"false"};
    bool is_real = flag->type == FLAG_SECONDS || flag->type == FLAG_REAL;
    return quantity_text(flag->type,
                         is_real ? *(const double *)value : (double)*(const size_t *)value);
}

FlagVariable flag_variable(const Flag *flag) {
    FlagVariable variable;
    snprintf(variable.text, sizeof variable.text, "ATTND_%s", flag->name + strlen("--"));
    for (char *c = variable.text; *c; c++)
        *c = *c == '-' ? '_' : (char)toupper((unsigned char)*c);
    return variable;
}

static void print_default(const Flag *flag, FILE *out) {
    const void *value = default_of(flag);
    if (flag->type == FLAG_TEXT) {
        if (*(const char *const *)value)
            fprintf(out, " (default: %s)", *(const char *const *)value);
    } else if (flag->type != FLAG_LIST && flag->type != FLAG_SWITCH) {
        fprintf(out, " (default: %s)", flag_spell(flag, &OPTIONS_DEFAULT).text);
    }
}

void flags_print_help(CommandId command, FILE *out) {
    enum { USAGE_WIDTH = 27 };
    const Flag *last = NULL;
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        if (!flag_is_for(flag, command))
            continue;
        if (flag->heading)
            fprintf(out, "\n%s:\n", command == COMMAND_HEALTH ? "Flags" : flag->heading);
        fprintf(out, "  %s %-*s %s", flag->name, USAGE_WIDTH - (int)strlen(flag->name),
                flag->placeholder, flag->help);
        print_default(flag, out);
        fputc('\n', out);
        last = flag;
    }
    if (last)
        fprintf(out, "\nEach flag has a variable: %s is %s.\n", last->name,
                flag_variable(last).text);
}
