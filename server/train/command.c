/*
 * `attnd train`, from its flags to the loop: open --out, read the inputs, decide what was left
 * open, set up the trainer, train. A resumed run goes the same way, with the checkpoint's settings
 * in place of the open ones.
 */
#include "core/base/clock.h"
#include "core/io/json_value.h"
#include "core/train/out_dir.h"
#include "server/admission/machine.h"
#include "server/cli/progress.h"
#include "server/cli/signals.h"
#include "server/train/report.h"
#include "server/train/settings.h"

typedef struct {
    Options options; /* its recipe is filled in as it is decided */
    OutDir out_dir;
    State state; /* on resuming */
    Corpora corpora;
    Splits splits;
    Vocabularies vocabularies;
    Design design;
    Trainer trainer;
    Loop loop;
} Job;

static bool restore_vocabulary(Run *run, Vocabulary *vocabulary, Text stored, const State *state) {
    if (vocabulary->json.data && !text_equals(vocabulary->json, stored))
        return run_invalid(run, "changed_setting", NULL,
                           "%s is not the tokenizer that this run began with. Leave its flag out "
                           "to resume, or start again with --overwrite.",
                           vocabulary->name);
    *vocabulary = (Vocabulary){stored, state->path};
    return true;
}

static bool restore_settings(Run *run, Job *job) {
    const StateMetadata *stored = &job->state.metadata;
    Vocabularies *vocabularies = &job->vocabularies;
    return state_open(run, job->options.train.out, &job->state) &&
           settings_restore(run, &job->options, stored->settings) &&
           design_restore(run, &job->design, stored->config) &&
           restore_vocabulary(run, &vocabularies->source, stored->tokenizer, &job->state) &&
           restore_vocabulary(run, &vocabularies->target, stored->target_tokenizer, &job->state);
}

static bool read_corpus(Run *run, Job *job) {
    const TrainOptions *train = &job->options.train;
    CorpusFiles files = settings_files(train);
    const char *const *paths = files.paths;
    for (CorpusFile file = 0; file < N_CORPUS_FILES; file++)
        if (train->resumes && paths[file] && !file_exists(paths[file]))
            return error_set(&run->error, ERROR_NOT_FOUND, "file_not_found", NULL,
                             "%s does not exist, and a resumed run reads its corpus again. Say "
                             "where it is now with %s.",
                             paths[file], settings_flag(train, file));
    Reading reading = train->resumes ? job->state.metadata.reading : READING_CLEANED;
    if (!corpora_read(run, &files, reading, &job->corpora))
        return false;
    for (CorpusFile file = 0; train->resumes && file < N_CORPUS_FILES; file++)
        if (job->corpora.hashes[file] != job->state.metadata.hashes[file])
            return run_invalid(run, "changed_corpus", NULL,
                               "%s %s is not the text that this run began with. Give that to "
                               "resume, or start again with --overwrite.",
                               settings_flag(train, file), paths[file] ? paths[file] : "(none)");
    return true;
}

static bool read_inputs(Run *run, Job *job) {
    const TrainOptions *train = &job->options.train;
    return design_read(run, train->config, &job->design) &&
           vocabulary_read(run, train->tokenizer, &job->vocabularies.source) &&
           vocabulary_read(run, train->target_tokenizer, &job->vocabularies.target) &&
           (!train->resumes || restore_settings(run, job)) && read_corpus(run, job);
}

static bool make_splits(Run *run, Job *job) {
    Recipe *recipe = &job->options.train.recipe;
    Tokenization how = {.source = job->vocabularies.source.tokenizer,
                        .target = vocabularies_of_decoder(&job->vocabularies)->tokenizer,
                        .eos = job->design.arch.ids.eos,
                        .max_tokens = recipe->row_tokens,
                        .joins_lines = recipe->joins_lines};
    if (!dataset_encode(run, &job->corpora.training, &how, &job->splits.training))
        return false;
    if (job->corpora.validation.target.n_lines)
        return dataset_encode(run, &job->corpora.validation, &how, &job->splits.validation);
    defaults_choose_hold_out(recipe, &job->splits.training);
    return splits_hold_out(run, &job->splits, recipe->hold_out);
}

/* Each choice rests on those before it. On resuming, nothing is left to choose. */
static bool decide(Run *run, Job *job) {
    Recipe *recipe = &job->options.train.recipe;
    Design *design = &job->design;
    const Corpus *corpus = &job->corpora.training;
    ArchKind kind = corpus->source.n_lines ? ARCH_ENCODER_DECODER : ARCH_DECODER;
    const Scale *scale = defaults_choose_scale(recipe, corpus);
    if (!design_meet_recipe(run, design, kind, recipe) ||
        (vocabularies_need_learning(&job->vocabularies, recipe) &&
         !defaults_choose_vocabulary(run, recipe, scale, corpus)) ||
        !vocabularies_complete(run, &job->vocabularies, recipe, design->config.target_vocab_size,
                               corpus) ||
        !design_complete(run, design, scale, recipe, &job->vocabularies) ||
        !defaults_choose_rows(run, recipe, &design->arch) || !make_splits(run, job))
        return false;
    defaults_choose_steps(recipe, scale, &design->arch, &job->splits.training);
    design->config.dropout = recipe->dropout;
    return true;
}

static bool restore_trainer(Run *run, Job *job) {
    if (!state_restore(run, &job->state, &job->trainer))
        return false;
    state_close(&job->state);
    size_t n_steps = job->trainer.history.n_steps, limit = job->options.train.recipe.steps;
    return n_steps <= limit ||
           run_invalid(
               run, "changed_setting", NULL,
               "--steps is %zu, but this run has taken %zu. It counts from the run's start.", limit,
               n_steps);
}

static bool set_up(Run *run, Job *job) {
    json_t *config = fields_write(TORCH_FIELDS, &job->design.config);
    StateMetadata *metadata = &job->loop.metadata;
    *metadata = (StateMetadata){.settings = settings_write(run, &job->options),
                                .config = json_value_print(&run->kept, config, JSON_COMPACT),
                                .tokenizer = job->vocabularies.source.json,
                                .target_tokenizer = job->vocabularies.target.json,
                                .reading = job->corpora.reading,
                                .seconds = job->state.metadata.seconds};
    json_decref(config);
    memcpy(metadata->hashes, job->corpora.hashes, sizeof metadata->hashes);
    job->trainer = (Trainer){
        .recipe = &job->options.train.recipe, .splits = &job->splits, .design = &job->design};
    return run_ok(run) && trainer_create(run, &job->trainer) &&
           (!job->options.train.resumes || restore_trainer(run, job));
}

static Start start_of(const TrainOptions *flags) {
    return flags->resumes ? START_FROM_CHECKPOINT : flags->overwrites ? START_OVER : START_AFRESH;
}

static bool on_step(void *report, const LoopProgress *progress) {
    report_step(report, progress);
    return !signals_noted();
}

static bool train(Run *run, Job *job) {
    const History *history = &job->trainer.history;
    size_t first_step = history->n_steps;
    const TrainOptions *flags = &job->options.train;
    signals_note();
    if (!out_dir_open(&job->out_dir, flags->out, start_of(flags), &run->error))
        return false;
    report_plan(run, &job->trainer, &job->corpora, &job->vocabularies);
    settings_print(&job->options);
    if (flags->resumes)
        report_resumption(&job->loop);
    Report report = report_start(history);
    job->loop.report = on_step;
    job->loop.context = &report;
    Selection selection;
    bool ok = loop_run(run, &job->loop, &selection);
    report_stop(&report);
    if (!ok)
        return false;
    if (history->n_steps == first_step)
        progress_note("finished   already: to train further, raise --steps or --minutes");
    report_selection(&selection, history);
    progress_note("serve it   attnd --model %s", flags->out);
    return true;
}

/* Says what is left of the run. The budget's own message is about requests. */
static bool explain(const Run *run, const Loop *loop, Error *error) {
    const Error *cause = &run->error;
    char advice[128] = "";
    if (loop->has_checkpoint)
        snprintf(advice, sizeof advice, " The checkpoint of step %zu is kept%s.",
                 loop->checkpoint_step,
                 strcmp(cause->code, "diverged") == 0 ? "" : ", and --resume continues from it");
    if (strcmp(cause->code, "memory_limit") != 0)
        return error_set(error, cause->kind, cause->code, NULL, "%s%s", cause->message, advice);
    return error_set(error, cause->kind, cause->code, NULL,
                     "Training needs more than the %s of memory that there is. Lower "
                     "--batch-tokens or --row-tokens, or use a smaller model or corpus.",
                     progress_bytes(run->budget.limit).text);
}

bool command_train(const Options *options, Error *error) {
    const TrainOptions *flags = &options->train;
    Job job = {.options = *options,
               .loop = {.folder = flags->out, .trainer = &job.trainer, .started = clock_now()}};
    Machine machine = machine_measure();
    signals_abort(); /* until there is something to save */
    if (!settings_check(options, error))
        return false;
    Pool *pool =
        pool_create(options->threads == OPTION_AUTO ? machine.n_cpus : options->threads, error);
    if (!pool)
        return false;
    Run run;
    run_start(&run, &(RunOptions){.pool = pool, .max_memory = machine.memory});
    run.scratch.least_block = 64 * MIB; /* so that each step finds the pages of the last */
    bool ok = (out_dir_check(&job.out_dir, flags->out, start_of(flags), &run.error) &&
               read_inputs(&run, &job) && decide(&run, &job) && set_up(&run, &job) &&
               train(&run, &job)) ||
              explain(&run, &job.loop, error);
    trainer_free(&job.trainer);
    design_free(&job.design);
    vocabularies_free(&job.vocabularies);
    state_close(&job.state);
    out_dir_close(&job.out_dir);
    run_finish(&run);
    pool_free(pool);
    return ok;
}
