/*
 * Which tokens `reduce.groups` and `reduce.words` take together. The first goes by stretches of the
 * text, and so means the same under every tokenizer; the second follows the tokenizer's own words.
 */
#pragma once

#include "api/request/texts.h"
#include "core/model/batch.h"
#include "core/tasks/attention/groups.h"

/* Refuses the field `reduce.{name}` if the batch has keys before its tokens. */
bool groups_check_memory(Run *run, const char *name, const Batch *batch);

/* Whether `reduce.groups`, which has been resolved for the input, also merges this target. */
bool groups_apply_to_target(const json_t *request, const Tokenized *target);

/*
 * Groups the tokens of a batch that was made from `tokenized`, as `reduce.groups` asks. With
 * `shift` 1, the batch is as a decoder reads it: after its start token, less the last. In
 * run->kept.
 */
bool groups_resolve(Call *call, const json_t *request, const Tokenized *tokenized, size_t shift,
                    const Batch *batch, Groups *groups);

/* A row's groups for a reply, and the fields of each. */
json_t *groups_describe(Document *document, const RowGroups *row);
extern const ReplyField GROUP_REPLY[];

/*
 * Groups the tokens of `layout` into the tokenizer's words, and returns each word's text. A special
 * token is a word by itself, and so is every token if the input was not text.
 */
json_t *groups_of_words(Call *call, const Tokenizer *tokenizer, const Tokenized *tokenized,
                        size_t shift, const Layout *layout, const int32_t *ids, Groups *words);

/* Each token as a group of its own. */
bool groups_of_tokens(Run *run, const Layout *layout, Groups *groups);
