#include "server/options.h"

#include "server/flags.h"

static void *field_of(Options *options, const Flag *flag) {
    return (char *)options + flag->offset;
}

static bool set_number(void *field, const Flag *flag, const char *text, Error *error) {
    static const char *const EXPECTED[] = {[FLAG_COUNT] = "a whole number, such as 8 or 64M",
                                           [FLAG_BYTES] = "a size, such as 4096, 32MiB or 1.5GB",
                                           [FLAG_SECONDS] = "a time, such as 60, 0.5 or 500ms",
                                           [FLAG_REAL] =
                                               "a number from 0 up, such as 2, 0.1 or 3e-4"};
    if (flag_takes_auto(flag) && strcmp(text, "auto") == 0) {
        if (flag->type == FLAG_REAL)
            *(double *)field = OPTION_AUTO_REAL;
        else
            *(size_t *)field = OPTION_AUTO;
        return true;
    }
    Quantity quantity = (Quantity)flag->type;
    double value;
    if (!quantity_parse(quantity, text, &value))
        return usage_error(error, "\"%s\" is not %s.", text, EXPECTED[flag->type]);
    if (value < flag->least)
        return usage_error(error, "%s is too small; the least is %s.", text,
                           quantity_text(quantity, flag->least).text);
    if (flag->most > 0 && value > flag->most)
        return usage_error(error, "%s is too large; the most is %s.", text,
                           quantity_text(quantity, flag->most).text);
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
    void *field = field_of(options, flag);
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

static bool append_each(StringList *list, const char *text, Arena *arena, Error *error) {
    char *rest = arena_copy(arena, text, strlen(text));
    if (!rest)
        return error_no_memory(error);
    while (rest) {
        char *item = strsep(&rest, ",");
        item += strspn(item, " ");
        for (char *end = item + strlen(item); end > item && end[-1] == ' ';)
            *--end = '\0';
        if (*item && !append(list, item, error))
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
    if (flag->type == FLAG_LIST ? append_each(field_of(options, flag), text, arena, error)
                                : flag_set(flag, options, text, error))
        return true;
    error_add_context(error, "%s", variable.text);
    return false;
}

/* Flags of other trainers, for which the nearest in spelling is the wrong one. */
static const char *advise_trainer(const char *name) {
    static const struct {
        const char *name, *advice;
    } habits[] = {
        {"--batch-size", "Batches are measured in tokens: use --batch-tokens."},
        {"--epochs", "A run's length is given in --steps or --minutes."},
        {"--lr", "Did you mean --learning-rate?"},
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
        if (!flag_is_for(flag, command))
            continue;
        if (strcmp(flag->name, name) == 0)
            return flag;
        nearest_offer(&nearest, flag->name);
    }
    const char *advice = command == COMMAND_TRAIN ? advise_trainer(name) : NULL;
    if (advice)
        usage_error(error, "Unknown flag %s. %s", name, advice);
    else if (nearest_is_close(&nearest))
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
    for (; *words; words++) {
        const char *word = *words;
        options->wants_help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
        options->wants_version = strcmp(word, "--version") == 0;
        if (options->wants_help || options->wants_version)
            return true;
        if (word[0] == '-') {
            if (!read_flag(options, command, &words, error))
                return false;
        } else if (options->operand) {
            return usage_error(error, "\"%s\" is one argument too many. See --help.", word);
        } else {
            options->operand = word;
        }
    }
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        if (!flag_is_given(flag, options) && flag_is_for(flag, command) &&
            !read_variable(options, flag, variables, arena, error))
            return false;
    }
    return true;
}
