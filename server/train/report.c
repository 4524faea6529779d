#include "server/train/report.h"

#include <stdio.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "server/cli/progress.h"

static const double TERMINAL_INTERVAL = 0.1, LOG_INTERVAL = 30;

/* One batch's loss is too noisy to read. */
enum { STEPS_IN_MEAN = 20 };

static void report_skipped(const Dataset *dataset, const Corpus *corpus, size_t row_tokens) {
    const char *path = corpus->source.n_lines ? corpus->source.path : corpus->target.path;
    if (dataset->n_blank && !corpus->table.path) /* where they can shift nothing */
        progress_note("skipped    %s of %s", counted(dataset->n_blank, "blank line").text, path);
    if (dataset->n_half_blank)
        progress_note("skipped    %s with one side blank, first at line %zu of %s",
                      counted(dataset->n_half_blank, "pair").text, dataset->first_half_blank, path);
    if (dataset->n_too_long)
        progress_note("skipped    %s over %zu tokens (--row-tokens), first at line %zu of %s",
                      counted(dataset->n_too_long, "pair").text, row_tokens,
                      dataset->first_too_long, path);
    if (corpus->first_doubtful)
        progress_note(
            "warning    %s and %s have as many blank lines, in different places. If those are "
            "strays, remove them: the pairs from line %zu are shifted",
            path, corpus->target.path, corpus->first_doubtful);
}

static void report_cleaning(const Lines *lines, Reading reading) {
    if (lines->n_normalized)
        progress_note("normalized %s of %s to NFC", counted(lines->n_normalized, "line").text,
                      lines->path);
    if (lines->n_stray_returns)
        progress_note("warning    %s has a carriage return in %s, first in line %zu. %s",
                      lines->path, counted(lines->n_stray_returns, "line").text,
                      lines->first_stray_return,
                      reading == READING_CLEANED
                          ? "It is read as a space: if it should end the line, make it an LF"
                          : "It ends the line, as when this run began, which may shift pairs: "
                            "--overwrite reads it as a space");
}

/* All that was taken for granted, with the flags that would change it. */
static void report_table(const PairsLayout *table) {
    static const char *const QUOTES[] = {[QUOTES_AUTO] = "",
                                         [QUOTES_CSV] = ", quotes taken off cells (--quotes)",
                                         [QUOTES_TEXT] = ", quotes kept as text (--quotes)"};
    char delimiter = table->dialect.delimiter;
    progress_note("table      %s: split at %s (--delimiter)%s", table->path,
                  delimiter == '\t' ? "tabs" : (char[]){'"', delimiter, '"', '\0'},
                  QUOTES[table->dialect.quotes]);
    progress_note("           line %zu is the %s (--header): source \"%.40s\", target \"%.40s\" "
                  "(--columns %zu,%zu)",
                  table->line, table->has_header ? "header" : "first pair", table->cells[0].data,
                  table->cells[1].data, table->columns[0] + 1, table->columns[1] + 1);
    if (table->one_sided.count)
        progress_note("skipped    %s with no source or no target, first at line %zu of %s",
                      counted(table->one_sided.count, "row").text, table->one_sided.first_line,
                      table->path);
    if (table->ragged.count)
        progress_note("warning    %s has %s with more or fewer cells than line %zu, first at line "
                      "%zu. Look there for a stray line break or delimiter",
                      table->path, counted(table->ragged.count, "row").text, table->line,
                      table->ragged.first_line);
    if (table->first_indented)
        progress_note("warning    %s has an indented cell in line %zu, and cells lose the white "
                      "space around them. To learn it, give two files as --source and --target",
                      table->path, table->first_indented);
}

static void report_corpus(const Corpus *corpus, Reading reading) {
    if (corpus->table.path)
        report_table(&corpus->table);
    report_cleaning(&corpus->source, reading);
    report_cleaning(&corpus->target, reading);
    if (corpus_is_copy(corpus))
        progress_note("warning    %s and %s are the same in most lines, as if the task were to "
                      "copy. Check that each is the right file",
                      corpus->source.path, corpus->target.path);
}

static void report_leak(const Corpora *corpora) {
    uint64_t hash = corpora->hashes[FILE_VALIDATION_TARGET];
    if (hash && (hash == corpora->hashes[FILE_TARGET] || hash == corpora->hashes[FILE_SOURCE]))
        progress_note(
            "warning    %s has the text of a training file, so validation cannot show overfitting",
            corpora->validation.target.path);
}

static void report_data(const Corpora *corpora, const Splits *splits, size_t row_tokens) {
    static const char *const ORIGINS[] = {
        [VALIDATES_ON_FILES] = "",
        [VALIDATES_ON_HELD_OUT] = ", held out",
        [VALIDATES_ON_TRAINING] = " that it also learns from, since none are held out",
    };
    const Dataset *training = &splits->training, *validation = &splits->validation;
    const char *unit = training->n_source_tokens ? "pair" : "row";
    progress_note("training   %s, %zu tokens", counted(training->n_examples, unit).text,
                  training->n_source_tokens + training->n_target_tokens);
    report_corpus(&corpora->training, corpora->reading);
    report_skipped(training, &corpora->training, row_tokens);
    progress_note("validation %s%s", counted(validation->n_examples, unit).text,
                  ORIGINS[splits->validation_kind]);
    report_corpus(&corpora->validation, corpora->reading);
    report_leak(corpora);
    report_skipped(validation, &corpora->validation, row_tokens);
}

static void report_prompts(Run *run, const Arch *arch, const Vocabulary *vocabulary) {
    if (arch->kind != ARCH_DECODER || vocabulary_frames_prompts(run, vocabulary, arch->ids.start))
        return;
    Text start = tokenizer_piece(&run->kept, vocabulary->tokenizer, arch->ids.start);
    if (run_ok(run))
        progress_note(
            "warning    every row starts from %.40s, and this tokenizer's prompts differ. Begin "
            "each with that token, and send \"add_special_tokens\": false",
            start.data);
}

void report_plan(Run *run, const Trainer *trainer, const Corpora *corpora,
                 const Vocabularies *vocabularies) {
    const Arch *arch = &trainer->design->arch;
    report_data(corpora, trainer->splits, trainer->recipe->row_tokens);
    size_t n_tokens = tokenizer_size(vocabularies->source.tokenizer);
    if (arch->target_vocab_size)
        progress_note("vocabulary %zu tokens for the source, %zu for the target", n_tokens,
                      tokenizer_size(vocabularies->target.tokenizer));
    else
        progress_note("vocabulary %zu tokens", n_tokens);
    report_prompts(run, arch, &vocabularies->source);
    char layers[48];
    snprintf(layers, sizeof layers, arch_n_stacks(arch) == 2 ? "%zu+%zu" : "%zu", arch->n_layers[0],
             arch->n_layers[1]);
    progress_note("model      %zu parameters: layers %s, d_model %zu, d_ff %zu, heads %zu, norm %s",
                  trainer->trainable.n_values, layers, arch->d_model, arch->layers[0].d_ff,
                  arch_n_heads(arch, 0), ARCH_NORM_PLACE_NAMES[arch_norm_place(arch)]);
}

void report_resumption(const Loop *loop) {
    const History *history = &loop->trainer->history;
    const Recipe *recipe = loop->trainer->recipe;
    progress_note("resuming   after step %zu and %.2f minutes", history->n_steps,
                  loop->metadata.seconds / 60);
    if (history->n_steps == 0 || recipe->cooldown == 0)
        return;
    double last = history->records[history->n_steps - 1].learning_rate, next = loop_next_rate(loop);
    double warming = history->n_steps < recipe->warmup ? 1 + 1 / (double)history->n_steps : 1;
    if (next > 1.1 * warming * last)
        progress_note("warning    the learning rate had cooled down to %.1e, and the new limit "
                      "raises it to %.1e. The loss may rise "
                      "until it cools again, and the model in %s will be replaced",
                      last, next, loop->folder);
}

Report report_start(const History *history) {
    Report report = {
        .shown_at = clock_now(), .validation_loss = NAN, .is_terminal = isatty(STDERR_FILENO)};
    for (size_t i = history->n_steps; i > 0 && isnan(report.validation_loss); i--)
        report.validation_loss = history->records[i - 1].validation_loss;
    return report;
}

static void print_line(const LoopProgress *progress, const StepRecord *record, double loss) {
    char validation[80] = "";
    if (!isnan(record->validation_loss))
        snprintf(validation, sizeof validation, "  validation %.3f (%.1f%% right)",
                 record->validation_loss, 100 * record->validation_accuracy);
    fprintf(stderr, "step %zu  loss %.3f%s  rate %.1e  %.0f tokens/s  %s left\n",
            progress->history->n_steps, loss, validation, record->learning_rate,
            record->n_tokens / progress->step_seconds,
            progress_duration(progress->seconds_left).text);
}

static void draw_bar(const Report *report, const LoopProgress *progress, const StepRecord *record,
                     double loss) {
    char validation[32] = "-", line[200];
    if (!isnan(report->validation_loss))
        snprintf(validation, sizeof validation, "%.3f", report->validation_loss);
    snprintf(
        line, sizeof line, "%s %3d%% step %zu loss %.3f val %s rate %.1e %s left %.0f tokens/s",
        progress_bar(progress->done, 10).text, (int)(progress->done * 100),
        progress->history->n_steps, loss, validation, record->learning_rate,
        progress_duration(progress->seconds_left).text, record->n_tokens / progress->step_seconds);
    progress_draw(line);
}

void report_step(Report *report, const LoopProgress *progress) {
    const History *history = progress->history;
    const StepRecord *record = &history->records[history->n_steps - 1];
    bool is_validated = !isnan(record->validation_loss);
    double now = clock_now(), interval = report->is_terminal ? TERMINAL_INTERVAL : LOG_INTERVAL;
    if (!is_validated && progress->done < 1 && now - report->shown_at < interval)
        return;
    report->shown_at = now;
    if (is_validated)
        report->validation_loss = record->validation_loss;
    double loss = history_mean_loss(history, history->n_steps, STEPS_IN_MEAN);
    if ((report->is_line_open = report->is_terminal))
        draw_bar(report, progress, record, loss);
    else
        print_line(progress, record, loss);
}

void report_stop(const Report *report) {
    if (report->is_line_open)
        fputc('\n', stderr);
}

void report_selection(const Selection *selection, const History *history) {
    char names[N_CANDIDATES][64];
    snprintf(names[CANDIDATE_AVERAGE], sizeof *names, "the average of the last %zu checkpoints",
             selection->n_averaged);
    snprintf(names[CANDIDATE_LAST], sizeof *names, "the last step, %zu", history->n_steps);
    snprintf(names[CANDIDATE_BEST], sizeof *names, "the best step, %zu", selection->best_step);
    const bool is_distinct[] = {[CANDIDATE_AVERAGE] = selection->n_averaged > 1,
                                [CANDIDATE_LAST] = true,
                                [CANDIDATE_BEST] = selection->best_step != history->n_steps};
    for (Candidate each = 0; each < N_CANDIDATES; each++)
        if (is_distinct[each])
            progress_note("%-10s %s: validation loss %.4f",
                          each == selection->chosen ? "kept" : "not kept", names[each],
                          selection->losses[each]);
}
