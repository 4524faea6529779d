#include "server/train/settings.h"

#include "core/io/json_value.h"
#include "core/io/json_watch.h"
#include "server/cli/flags.h"

static bool check_corpus(const TrainOptions *train, Error *error) {
    const CorpusPaths *paths = &train->corpus;
    const char *for_pairs = paths->source                          ? "--source"
                            : paths->target                        ? "--target"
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
    if (!paths->text && !(paths->source && paths->target))
        return usage_error(error, "train needs a corpus: --source FILE and --target FILE for a "
                                  "translator, or --text FILE for a language model.");
    if (!paths->validation_source != !paths->validation_target)
        return usage_error(error, "--validation-source and --validation-target go together.");
    if (settings_path(train, FILE_VALIDATION_TARGET) && train->recipe.hold_out > 0)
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

bool settings_check(const TrainOptions *train, Error *error) {
    if (train->resumes && train->overwrites)
        return usage_error(error,
                           "--resume continues a run, and --overwrite replaces it. Keep one.");
    /* The corpus of a resumed run is checked once its flags are restored. */
    if (!train->resumes && !(check_corpus(train, error) && check_vocabulary(train, error)))
        return false;
    return train->out || usage_error(error, "train needs a folder to write to: --out FOLDER.");
}

const char *settings_path(const TrainOptions *train, CorpusFile file) {
    const CorpusPaths *paths = &train->corpus;
    const char *pairs[] = {paths->source, paths->target, paths->validation_source,
                           paths->validation_target};
    const char *text[] = {NULL, paths->text, NULL, paths->validation_text};
    return paths->text ? text[file] : pairs[file];
}

const char *settings_flag(const TrainOptions *train, CorpusFile file) {
    static const char *const PAIRS[] = {"--source", "--target", "--validation-source",
                                        "--validation-target"};
    static const char *const TEXT[] = {"--source", "--text", "--validation-source",
                                       "--validation-text"};
    return train->corpus.text ? TEXT[file] : PAIRS[file];
}

static bool is_limit(const Flag *flag) {
    return flag->offset == offsetof(Options, train.recipe.steps) ||
           flag->offset == offsetof(Options, train.recipe.minutes);
}

Text settings_write(Run *run, const Options *options) {
    size_t n_failures = json_watch_failures();
    json_t *object = json_object();
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        /* A path that is not UTF-8 is left out, and has to be typed again to resume. */
        json_t *path =
            flag_is_corpus(flag)
                ? json_string(*(const char *const *)((const char *)options + flag->offset))
                : NULL;
        if (path || flag_is_in_recipe(flag))
            json_object_set_new(object, flag->name,
                                path ? path : json_string(flag_spell(flag, options).text));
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
    if (flag_is_corpus(flag))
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

bool settings_restore(Run *run, Options *options, Text stored) {
    const Recipe *recipe = &options->train.recipe;
    bool has_limit = recipe->steps != OPTION_AUTO || recipe->minutes != OPTION_AUTO_REAL;
    json_t *object = json_value_parse(stored, 0, &run->error);
    for (const Flag *flag = FLAGS; flag->name && run_ok(run); flag++) {
        const char *text = json_string_value(json_object_get(object, flag->name));
        if (text && (flag_is_corpus(flag) || flag_is_in_recipe(flag)) &&
            !(has_limit && is_limit(flag)))
            restore_flag(run, options, flag, text);
    }
    json_decref(object);
    return run_ok(run) && check_corpus(&options->train, &run->error);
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
