#include "server/train/settings.h"

#include "core/io/json_value.h"
#include "core/io/json_watch.h"
#include "server/cli/flags.h"

static bool has_table(const CorpusPaths *paths) {
    return paths->pairs || paths->validation_pairs;
}

static bool check_table(const Options *options, Error *error) {
    const CorpusPaths *paths = &options->train.corpus;
    const PairsFormat *format = &options->train.table;
    if (paths->pairs && (paths->source || paths->target))
        return usage_error(error, "--pairs takes the place of --source and --target. Keep one.");
    if (paths->validation_pairs && (paths->validation_source || paths->validation_target))
        return usage_error(error, "--validation-pairs takes the place of --validation-source and "
                                  "--validation-target. Keep one.");
    for (const Flag *flag = FLAGS; flag->name && !has_table(paths); flag++)
        if (flag_is_of_table(flag) && flag_is_given(flag, options))
            return usage_error(error, "%s is for a table. Name one with --pairs.", flag->name);
    if (format->delimiter && !table_parse_delimiter(format->delimiter))
        return usage_error(
            error, "--delimiter: \"%s\" is not tab, comma, semicolon or one punctuation mark.",
            format->delimiter);
    Text columns[2];
    if (format->columns && !columns_parse(format->columns, columns))
        return usage_error(
            error, "--columns takes the source and the target, as in en,de or 2,3, not \"%s\".",
            format->columns);
    if (format->columns && format->header == HEADER_NO &&
        format->columns[strspn(format->columns, "0123456789, ")])
        return usage_error(error,
                           "With --header no, columns have no names. Give --columns by number.");
    return true;
}

static bool check_corpus(const Options *options, Error *error) {
    const TrainOptions *train = &options->train;
    const CorpusPaths *paths = &train->corpus;
    const char *for_pairs = paths->source                          ? "--source"
                            : paths->target                        ? "--target"
                            : paths->pairs                         ? "--pairs"
                            : paths->validation_pairs              ? "--validation-pairs"
                            : paths->validation_source             ? "--validation-source"
                            : paths->validation_target             ? "--validation-target"
                            : train->target_tokenizer              ? "--target-tokenizer"
                            : train->recipe.separates_vocabularies ? "--separate-vocabularies"
                                                                   : NULL;
    const char *for_text = paths->text                 ? "--text"
                           : paths->validation_text    ? "--validation-text"
                           : train->recipe.joins_lines ? "--join-lines"
                                                       : NULL;
    if (for_pairs && for_text)
        return usage_error(error, "%s is for a translator, and %s for a language model. Keep one.",
                           for_pairs, for_text);
    if (!check_table(options, error))
        return false;
    if (!paths->text && !paths->pairs && !(paths->source && paths->target))
        return usage_error(error,
                           "train needs a corpus: for a translator, --source FILE and --target "
                           "FILE, or a table as --pairs FILE; for a language model, --text FILE.");
    if (!paths->validation_source != !paths->validation_target)
        return usage_error(error, "--validation-source and --validation-target go together.");
    if (settings_files(train).paths[FILE_VALIDATION_TARGET] && train->recipe.hold_out > 0)
        return usage_error(error, "--hold-out is for a run without validation files. Keep one.");
    return true;
}

static bool check_vocabulary(const TrainOptions *train, Error *error) {
    const Recipe *recipe = &train->recipe;
    bool learns = !train->tokenizer || (recipe->separates_vocabularies && !train->target_tokenizer);
    const char *for_learning = recipe->vocab_size != OPTION_AUTO  ? "--vocab-size"
                               : recipe->min_count != OPTION_AUTO ? "--min-count"
                               : recipe->splits_digits            ? "--split-digits"
                                                                  : NULL;
    return learns || !for_learning ||
           usage_error(error,
                       "%s is for learning a vocabulary, and --tokenizer brings one. Keep one.",
                       for_learning);
}

bool settings_check(const Options *options, Error *error) {
    const TrainOptions *train = &options->train;
    if (train->resumes && train->overwrites)
        return usage_error(error,
                           "--resume continues a run, and --overwrite replaces it. Keep one.");
    /* The corpus of a resumed run is checked once its flags are restored. */
    if (!train->resumes && !(check_corpus(options, error) && check_vocabulary(train, error)))
        return false;
    return train->out || usage_error(error, "train needs a folder to write to: --out FOLDER.");
}

CorpusFiles settings_files(const TrainOptions *train) {
    const CorpusPaths *paths = &train->corpus;
    if (paths->text)
        return (CorpusFiles){{NULL, paths->text, NULL, paths->validation_text}};
    CorpusFiles files = {
        {paths->source, paths->target, paths->validation_source, paths->validation_target},
        .format = train->table};
    for (CorpusFile file = 0; file < N_CORPUS_FILES; file++) {
        const char *table = file < FILE_VALIDATION_SOURCE ? paths->pairs : paths->validation_pairs;
        if ((files.is_table[file] = table != NULL))
            files.paths[file] = table;
    }
    return files;
}

const char *settings_flag(const TrainOptions *train, CorpusFile file) {
    static const char *const PAIRS[] = {"--source", "--target", "--validation-source",
                                        "--validation-target"};
    static const char *const TEXT[] = {"--source", "--text", "--validation-source",
                                       "--validation-text"};
    if (settings_files(train).is_table[file])
        return file < FILE_VALIDATION_SOURCE ? "--pairs" : "--validation-pairs";
    return train->corpus.text ? TEXT[file] : PAIRS[file];
}

static bool is_limit(const Flag *flag) {
    return flag->offset == offsetof(Options, train.recipe.steps) ||
           flag->offset == offsetof(Options, train.recipe.minutes);
}

/* Such a flag may change on resuming, since the text that it leads to is checked. */
static bool finds_text(const Flag *flag) {
    return flag_is_corpus(flag) || flag_is_of_table(flag);
}

/* NULL for a flag that is not stored. A path that is not UTF-8 has to be typed again to resume. */
static json_t *stored_value(const Flag *flag, const Options *options) {
    bool is_used = flag_is_of_table(flag) && has_table(&options->train.corpus);
    if (!is_used && !flag_is_corpus(flag) && !flag_is_in_recipe(flag))
        return NULL;
    if (flag->type == FLAG_TEXT)
        return json_string(*(const char *const *)((const char *)options + flag->offset));
    QuantityText value = flag_spell(flag, options);
    return finds_text(flag) && strcmp(value.text, "auto") == 0 ? NULL : json_string(value.text);
}

Text settings_write(Run *run, const Options *options) {
    size_t n_failures = json_watch_failures();
    json_t *object = json_object();
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        json_t *value = stored_value(flag, options);
        if (value)
            json_object_set_new(object, flag->name, value);
    }
    if (json_watch_failures() > n_failures)
        error_no_memory(&run->error);
    Text text = json_value_print(&run->kept, object, JSON_INDENT(2));
    json_decref(object);
    return text;
}

static bool restore_flag(Run *run, Options *options, const Flag *flag, const char *stored) {
    if (!flag_is_given(flag, options)) {
        const char *text = arena_copy(&run->kept, stored, strlen(stored));
        return text && flag_set(flag, options, text, &run->error);
    }
    if (finds_text(flag))
        return true;
    QuantityText given = flag_spell(flag, options);
    if (strcmp(given.text, "auto") == 0)
        return flag_set(flag, options, stored, &run->error);
    return strcmp(given.text, stored) == 0 ||
           run_invalid(run, "changed_setting", NULL,
                       "%s is %s, but this run began with %s. Leave it out to resume, or start "
                       "again with --overwrite.",
                       flag->name, given.text, stored);
}

/* A table that is given replaces two stored files, and two files a stored table. */
static void drop_replaced(json_t *stored, const CorpusPaths *given) {
    const struct {
        const char *flag;
        bool is_replaced;
    } paths[] = {
        {"--source", given->pairs},
        {"--target", given->pairs},
        {"--pairs", given->source || given->target},
        {"--validation-source", given->validation_pairs},
        {"--validation-target", given->validation_pairs},
        {"--validation-pairs", given->validation_source || given->validation_target},
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i].is_replaced)
            json_object_del(stored, paths[i].flag);
}

bool settings_restore(Run *run, Options *options, Text stored) {
    const Recipe *recipe = &options->train.recipe;
    bool has_limit = recipe->steps != OPTION_AUTO || recipe->minutes != OPTION_AUTO_REAL;
    json_t *object = json_value_parse(stored, 0, &run->error);
    drop_replaced(object, &options->train.corpus);
    for (const Flag *flag = FLAGS; flag->name && run_ok(run); flag++) {
        const char *text = json_string_value(json_object_get(object, flag->name));
        if (text && (finds_text(flag) || flag_is_in_recipe(flag)) && !(has_limit && is_limit(flag)))
            restore_flag(run, options, flag, text);
    }
    json_decref(object);
    return run_ok(run) && check_corpus(options, &run->error);
}

void settings_print(const Options *options) {
    enum { WIDTH = 80, INDENT = 10 };
    int column = fprintf(stderr, "%-*s", INDENT, "settings");
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        QuantityText value =
            flag_is_in_recipe(flag) ? flag_spell(flag, options) : (QuantityText){"auto"};
        if (strcmp(value.text, "auto") == 0 || strcmp(value.text, "false") == 0)
            continue;
        char word[80];
        int size = snprintf(word, sizeof word, flag->type == FLAG_SWITCH ? " %s" : " %s %s",
                            flag->name, value.text);
        if (column + size > WIDTH)
            column = fprintf(stderr, "\n%*s", INDENT, "") - 1;
        column += fprintf(stderr, "%s", word);
    }
    fputc('\n', stderr);
}
