/*
 * A run's flags: checking them together, storing them, and taking them up again. They are stored as
 * they are typed and restored by the flags' own parser, so a new flag needs no code here, and
 * settings.json says how to repeat a run.
 */
#pragma once

#include "core/train/corpus.h"
#include "server/cli/options.h"

/* Refuses flags that contradict each other, and a run without those that it needs. */
bool settings_check(const Options *options, Error *error);

/* The corpus's files, and the flag that names one. */
CorpusFiles settings_files(const TrainOptions *train);
const char *settings_flag(const TrainOptions *train, CorpusFile file);

/* A JSON object of the corpus's and the recipe's flags, each with its value as it is typed. */
Text settings_write(Run *run, const Options *options);

/*
 * Takes the stored value of each of those flags that was not given. Files may have moved or been
 * saved in another form, and new limits replace the old. Any other change is refused.
 */
bool settings_restore(Run *run, Options *options, Text stored);

/* Prints the recipe as flags. */
void settings_print(const Options *options);
