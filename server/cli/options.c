#include "server/cli/options.h"

#include "server/cli/flags.h"

static bool set_each(const Flag *flag, Options *options, const char *text, Arena *arena,
                     Error *error) {
    char *rest = arena_copy(arena, text, strlen(text));
    if (!rest)
        return error_no_memory(error);
    while (rest) {
        char *item = strsep(&rest, ",");
        item += strspn(item, " ");
        for (char *end = item + strlen(item); end > item && end[-1] == ' ';)
            *--end = '\0';
        if (*item && !flag_set(flag, options, item, error))
            return false;
    }
    return true;
}

static const char *look_up(char *const *variables, const char *name) {
    for (; *variables; variables++)
        if (text_starts_with(*variables, name) && (*variables)[strlen(name)] == '=')
            return *variables + strlen(name) + 1;
    return NULL;
}

static bool read_variable(Options *options, const Flag *flag, char *const *variables, Arena *arena,
                          Error *error) {
    FlagVariable variable = flag_variable(flag);
    const char *text = look_up(variables, variable.text);
    /* Kubernetes sets ATTND_PORT=tcp://... wherever a Service is named attnd. */
    if (!text || !*text || (flag->type == FLAG_COUNT && text_starts_with(text, "tcp://")))
        return true;
    options->is_given[flag - FLAGS] = true;
    if (flag->type == FLAG_LIST ? set_each(flag, options, text, arena, error)
                                : flag_set(flag, options, text, error))
        return true;
    error_add_context(error, "%s", variable.text);
    return false;
}

/* Flags of other trainers, whose spelling does not lead to ours. */
static const char *advise_trainer(const char *name) {
    static const char SIZES[] = "The model's sizes go in --config, as in '{\"layers\": 2}'.";
    static const char TABLE[] = "A table of sources and targets goes in --pairs.";
    static const struct {
        const char *name, *advice;
    } habits[] = {
        {"--batch-size", "Batches are measured in tokens: use --batch-tokens."},
        {"--epochs", "A run's length is given in --steps or --minutes."},
        {"--lr", "Did you mean --learning-rate?"},
        {"--src", "Did you mean --source?"},
        {"--tgt", "Did you mean --target?"},
        {"--csv", TABLE},
        {"--tsv", TABLE},
        {"--sep", "Did you mean --delimiter?"},
        {"--no-header", "Did you mean --header no?"},
        {"--layers", SIZES},
        {"--heads", SIZES},
        {"--d-model", SIZES},
        {"--model", "Describe a new model with --config, or continue a run with --resume."},
    };
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (strcmp(habits[i].name, name) == 0)
            return habits[i].advice;
    return NULL;
}

/* `word` may go on with "=VALUE", which is never quoted back: it may be the key. */
static const Flag *find_flag(CommandId command, const char *word, Error *error) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)size_min(strcspn(word, "="), sizeof name - 1), word);
    Nearest nearest = {.word = name};
    nearest_offer(&nearest, "--help");
    nearest_offer(&nearest, "--version");
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        bool is_named = strcmp(flag->name, name) == 0;
        if (flag_is_for(flag, command)) {
            if (is_named)
                return flag;
            nearest_offer(&nearest, flag->name);
        } else if (is_named && command == COMMAND_CALL && flag_is_for(flag, COMMAND_SERVE)) {
            usage_error(error, "%s is for a server, and call starts none. Leave it out.", name);
            return NULL;
        }
    }
    const char *advice = command == COMMAND_TRAIN ? advise_trainer(name) : NULL;
    if (advice)
        usage_error(error, "Unknown flag %s. %s", name, advice);
    else if (nearest.is_close)
        usage_error(error, "Unknown flag %s. Did you mean %s?", name, nearest.best);
    else
        usage_error(error, "Unknown flag %s. --help lists them.", name);
    return NULL;
}

/* Reads the flag at `**words` and its value. */
static bool read_flag(Options *options, CommandId command, char *const **words, Error *error) {
    const Flag *flag = find_flag(command, **words, error);
    if (!flag)
        return false;
    const char *equals = strchr(**words, '=');
    const char *text = equals ? equals + 1 : flag->type == FLAG_SWITCH ? "true" : *++*words;
    if (!text || (!*text && flag->type != FLAG_SWITCH) || (!equals && text_starts_with(text, "--")))
        return usage_error(error, "%s needs a value: %s %s.", flag->name, flag->name,
                           flag->placeholder);
    /* Any other flag takes its last value, but here that would quietly leave text out. */
    if (flag_is_corpus(flag) && flag_is_given(flag, options))
        return usage_error(error, "%s takes one file. Join several, as in %s <(awk 1 FILE...).",
                           flag->name, flag->name);
    options->is_given[flag - FLAGS] = true;
    if (flag_set(flag, options, text, error))
        return true;
    error_add_context(error, "%s", flag->name);
    return false;
}

bool options_parse(Options *options, CommandId command, char *const *words, char *const *variables,
                   Arena *arena, Error *error) {
    *options = OPTIONS_DEFAULT;
    size_t n_operands = 0, most_operands = command == COMMAND_CALL ? 2 : 1;
    for (; *words; words++) {
        const char *word = *words;
        options->wants_help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
        options->wants_version = strcmp(word, "--version") == 0;
        if (options->wants_help || options->wants_version)
            return true;
        if (word[0] == '-') {
            if (!read_flag(options, command, &words, error))
                return false;
        } else if (n_operands == most_operands) {
            return usage_error(error, "\"%s\" is one argument too many. %s", word,
                               command == COMMAND_CALL
                                   ? "Give a route, and then the JSON in single quotes."
                                   : "See --help.");
        } else {
            options->operands[n_operands++] = word;
        }
    }
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        if (!flag_is_given(flag, options) && flag_is_for(flag, command) &&
            !read_variable(options, flag, variables, arena, error))
            return false;
    }
    return true;
}

void options_warn_of_misspellings(char *const *variables, FILE *out) {
    for (; *variables; variables++) {
        char name[64];
        snprintf(name, sizeof name, "%.*s",
                 (int)size_min(strcspn(*variables, "="), sizeof name - 1), *variables);
        /* Kubernetes describes each Service in variables with these two words. */
        if (!text_starts_with(name, "ATTND_") || strstr(name, "_SERVICE_") || strstr(name, "_PORT"))
            continue;
        Nearest nearest = {.word = name};
        for (const Flag *flag = FLAGS; flag->name; flag++)
            nearest_offer(&nearest, flag_variable(flag).text);
        if (nearest.is_close && strcmp(name, nearest.best) != 0)
            fprintf(out, "attnd: warning: %s is not read. Did you mean %s?\n", name, nearest.best);
    }
}
