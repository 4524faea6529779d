#include "api/request/groups.h"

#include <ctype.h>

#include "api/request/selection.h"
#include "core/text/boundaries.h"

/* Every token is compared with every range. */
enum { MOST_RANGES = 16384 };

enum { BY_WORDS, BY_SENTENCES, BY_MESSAGES, BY_RANGES };
static const char *const KIND_NAMES[] = {"words", "sentences", "messages", NULL};

#define GROUPS_PATH PATH_KEY(PATH("reduce"), "groups")

static bool start_groups(Run *run, const Layout *layout, Groups *groups) {
    size_t n_rows = layout->n_sequences;
    *groups = (Groups){ARENA_NEW(&run->kept, RowGroups, n_rows),
                       {ARENA_NEW(&run->kept, Sequence, n_rows)}};
    uint32_t *of_token = ARENA_NEW(&run->kept, uint32_t, layout->n_tokens);
    for (size_t b = 0; of_token && b < n_rows; b++)
        groups->rows[b] =
            (RowGroups){of_token + layout->sequences[b].first, layout->sequences[b].length};
    return run_ok(run);
}

static void finish_row(Groups *groups, size_t b, size_t n_trailing) {
    layout_append(&groups->layout, (Sequence){groups->layout.n_tokens, groups->rows[b].n_groups, b,
                                              .n_trailing = n_trailing});
}

bool groups_of_tokens(Run *run, const Layout *layout, Groups *groups) {
    if (!start_groups(run, layout, groups))
        return false;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        RowGroups *row = &groups->rows[b];
        for (; row->n_groups < row->n_tokens; row->n_groups++)
            row->of_token[row->n_groups] = (uint32_t)row->n_groups;
        finish_row(groups, b, layout->sequences[b].n_trailing);
    }
    return true;
}

/* A space ends a word too, because Llama 2's kind of tokenizer calls a whole text one word. */
static bool continues_word(const TextRow *row, size_t i) {
    Token token = row->tokens[i - 1], next = row->tokens[i];
    if (!tokens_share_word(token, next))
        return false;
    const unsigned char *text = (const unsigned char *)row->texts[token.sequence == 1].text.data;
    return token.end == 0 || next.start < token.end || isspace(text[token.end - 1]) ||
           !isspace(text[token.end]);
}

json_t *groups_of_words(Call *call, const Tokenizer *tokenizer, const Tokenized *tokenized,
                        size_t shift, const Layout *layout, const int32_t *ids, Groups *words) {
    Run *run = call->run;
    ArenaMark mark = arena_mark(&run->scratch);
    json_t *lists = json_array();
    start_groups(run, layout, words);
    TextRow row;
    for (size_t b = 0; b < layout->n_sequences &&
                       texts_read_row(run, tokenized, shift, &layout->sequences[b], &row);
         b++) {
        const Sequence *sequence = &layout->sequences[b];
        RowGroups *own = &words->rows[b];
        json_t *list = document_append(call->document, lists, json_array());
        size_t n_trailing = 0;
        for (size_t at = 0, end = 0; at < row.n_tokens; at = end, own->n_groups++) {
            do
                own->of_token[end++] = (uint32_t)own->n_groups;
            while (end < row.n_tokens && continues_word(&row, end));
            n_trailing += at >= sequence->length - sequence->n_trailing;
            Token first = row.tokens[at], last = row.tokens[end - 1];
            Text text = row.texts[first.sequence == 1].text;
            document_append(call->document, list,
                            first.word < 0 || last.end <= first.start
                                ? texts_piece(call, tokenizer, ids[sequence->first + at])
                                : document_text(text_slice(text, first.start, last.end)));
        }
        finish_row(words, b, n_trailing);
        arena_release(&run->scratch, mark);
    }
    return lists;
}

/* Makes one row's groups from stretches of its text. */
typedef struct {
    Run *run;
    const TextRow *row;
    const ChatPrompt *chat; /* if the text was made of messages */
    RowGroups *groups;
} Grouper;

#define NO_GROUP UINT32_MAX

/* A token of no width, such as a space marker, counts as the character after it. */
static bool overlaps(Token token, int32_t sequence, Range range) {
    return token.sequence == sequence && range.start < range.end && token.start < range.end &&
           size_max(token.end, token.start + 1) > range.start;
}

/* Adds a group of the tokens that overlap the range and have none yet. Returns if there are any. */
static bool add_group(const Grouper *grouper, int32_t sequence, Range range) {
    RowGroups *groups = grouper->groups;
    bool has_tokens = false;
    for (size_t i = 0; i < groups->n_tokens; i++) {
        if (groups->of_token[i] == NO_GROUP && overlaps(grouper->row->tokens[i], sequence, range)) {
            groups->of_token[i] = (uint32_t)groups->n_groups;
            has_tokens = true;
        }
    }
    groups->labels[groups->n_groups++] = text_row_quote(grouper->row, sequence, range);
    return has_tokens;
}

/* One token may span several words, as "[MASK]" does. They then make one group. */
static void extend_last_group(const Grouper *grouper, int32_t sequence, Range range) {
    const RowGroups *groups = grouper->groups;
    for (size_t i = 0; groups->n_groups > 0 && i < groups->n_tokens; i++) {
        if (groups->of_token[i] == groups->n_groups - 1 &&
            overlaps(grouper->row->tokens[i], sequence, range)) {
            Quotation *last = &groups->labels[groups->n_groups - 1];
            range.start = grouper->row->texts[sequence].starts[last->start];
            *last = text_row_quote(grouper->row, sequence, range);
            return;
        }
    }
}

/* The part of a passage that the model reads: `truncate` may have cut either end. */
static Range part_read(const TextRow *row, int32_t sequence, Range passage) {
    Range read = {SIZE_MAX, 0};
    for (size_t i = 0; i < row->n_tokens; i++)
        if (row->tokens[i].sequence == sequence)
            read = (Range){size_min(read.start, row->tokens[i].start),
                           size_max(read.end, row->tokens[i].end)};
    return (Range){size_max(read.start, passage.start), size_min(read.end, passage.end)};
}

/* Spaces are trimmed, or the token " The" would join the sentence before its own. */
static void add_segments(const Grouper *grouper, NextBoundary *next, int32_t sequence,
                         Range passage) {
    passage = part_read(grouper->row, sequence, passage);
    if (passage.start >= passage.end)
        return;
    Text text = text_slice(grouper->row->texts[sequence].text, passage.start, passage.end);
    for (size_t at = 0, end = 0; at < text.size && run_continue(grouper->run); at = end) {
        end = next(grouper->run, text, at);
        size_t start = spaces_after(text_slice(text, 0, end), at);
        Range range = {passage.start + start, passage.start + spaces_before(text, end, start)};
        if (add_group(grouper, sequence, range))
            continue;
        grouper->groups->n_groups--;
        extend_last_group(grouper, sequence, range);
    }
}

static bool splits_character(const Measured *text, size_t unit) {
    size_t byte = text->starts[unit];
    return (unit > 0 && text->starts[unit - 1] == byte) ||
           (byte < text->text.size && utf8_is_continuation(text->text.data[byte]));
}

/* From [start, end] in the request's unit to bytes. */
static bool read_range(Run *run, const FieldPath *path, const json_t *value, const Measured *text,
                       Range *range) {
    static const Field as_offset = {.type = FIELD_INTEGER, .max = FIELD_LARGE};
    if (json_array_size(value) != 2)
        return field_refuse_value(run, path, "invalid_type", value, "a range, as [start, end]");
    int64_t ends[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        if (!field_read(run, PATH_ITEM(path, i), json_array_get(value, i), &as_offset, &ends[i]))
            return false;
        if ((size_t)ends[i] > text->n_units)
            return field_refuse(run, PATH_ITEM(path, i), "out_of_range",
                                "is %lld, but the text ends at %zu, counted in `offset_unit`.",
                                (long long)ends[i], text->n_units);
        if (splits_character(text, (size_t)ends[i]))
            return field_refuse(run, PATH_ITEM(path, i), "invalid_value",
                                "is %lld, which is inside a character. Check `offset_unit`.",
                                (long long)ends[i]);
    }
    *range = (Range){text->starts[ends[0]], text->starts[ends[1]]};
    return ends[0] <= ends[1] ||
           field_refuse(run, path, "invalid_value", "ends before it starts. Give [start, end].");
}

static bool has_list_for_each_row(const json_t *request) {
    const json_t *first = json_array_get(request, 0);
    return json_is_array(first) && !json_is_number(json_array_get(first, 0)) &&
           (json_array_size(first) == 0 || json_is_array(json_array_get(first, 0)));
}

static void add_ranges(Call *call, const Grouper *grouper, const FieldPath *path,
                       const json_t *ranges, size_t b) {
    bool has_warned = false;
    for (size_t i = 0; i < json_array_size(ranges) && run_continue(call->run); i++) {
        Range range;
        if (!read_range(call->run, PATH_ITEM(path, i), json_array_get(ranges, i),
                        &grouper->row->texts[0], &range) ||
            add_group(grouper, 0, range) || has_warned)
            continue;
        document_warn(call->document,
                      "Range %zu of `reduce.groups` has no token in row %zu, so its weights are 0. "
                      "A token joins the first range that it overlaps.",
                      i, b);
        has_warned = true;
    }
}

static void add_rest(RowGroups *groups) {
    bool has_tokens = false;
    for (size_t i = 0; i < groups->n_tokens; i++) {
        if (groups->of_token[i] == NO_GROUP) {
            groups->of_token[i] = (uint32_t)groups->n_groups;
            has_tokens = true;
        }
    }
    groups->labels[groups->n_groups] = (Quotation){0};
    groups->n_groups += has_tokens;
}

/* Of messages, only the contents are divided: a template's own words make no sentence. */
static void add_all_segments(const Grouper *grouper, NextBoundary *next) {
    const ChatPrompt *chat = grouper->chat;
    for (size_t i = 0; chat && i < chat->n_messages && run_continue(grouper->run); i++)
        add_segments(grouper, next, 0, chat->contents[i]);
    for (int32_t sequence = 0; !chat && sequence < 2; sequence++)
        add_segments(grouper, next, sequence, (Range){0, SIZE_MAX});
}

static void group_row(Call *call, const json_t *request, int kind, Grouper grouper, size_t b) {
    Run *run = call->run;
    RowGroups *groups = grouper.groups;
    bool is_nested = has_list_for_each_row(request);
    const json_t *ranges = is_nested ? json_array_get(request, b) : request;
    const FieldPath *field = GROUPS_PATH, *path = is_nested ? PATH_ITEM(field, b) : field;
    if (kind == BY_RANGES && json_array_size(ranges) == 0)
        field_error_value(run, path, json_is_array(ranges) ? "empty_input" : "invalid_type", ranges,
                          "a list of at least one range, as [[0, 5]]");
    if (!selection_check_count(run, path, json_array_size(ranges), MOST_RANGES))
        return;
    /* Words and sentences have a token each. One more is on trial, or is the rest. */
    size_t n_messages = grouper.chat ? grouper.chat->n_messages : 0;
    size_t n_most = size_max(size_max(json_array_size(ranges), n_messages), groups->n_tokens) + 1;
    if (!(groups->labels = ARENA_NEW(&run->scratch, Quotation, n_most)))
        return;
    for (size_t i = 0; i < groups->n_tokens; i++)
        groups->of_token[i] = NO_GROUP;

    if (kind == BY_RANGES)
        add_ranges(call, &grouper, path, ranges, b);
    else if (kind == BY_MESSAGES)
        for (size_t i = 0; i < n_messages && run_continue(run); i++)
            add_group(&grouper, 0, grouper.chat->contents[i]);
    else
        add_all_segments(&grouper, kind == BY_WORDS ? next_word_boundary : next_sentence_boundary);
    add_rest(groups);
    groups->labels = arena_copy(&run->kept, groups->labels, groups->n_groups * sizeof(Quotation));
}

static bool read_kind(Run *run, const json_t *request, size_t n_rows, int *kind) {
    static const Field as_kind = {.type = FIELD_CHOICE, .choices = KIND_NAMES};
    if (json_is_string(request))
        return field_read(run, GROUPS_PATH, request, &as_kind, kind);
    *kind = BY_RANGES;
    if (!json_is_array(request))
        return field_refuse_value(run, GROUPS_PATH, "invalid_type", request,
                                  "\"words\", \"sentences\", \"messages\" or a list of ranges");
    size_t n_lists = has_list_for_each_row(request) ? json_array_size(request) : 1;
    return n_lists == n_rows ||
           field_refuse(run, GROUPS_PATH, "shape_mismatch",
                        "has ranges for %s, but the input has %zu. Give a list of ranges for each.",
                        counted(n_lists, "row").text, n_rows);
}

bool groups_check_memory(Run *run, const char *name, const Batch *batch) {
    return batch->n_memory == 0 ||
           field_refuse(run, PATH_KEY(PATH("reduce"), name), "conflicting_fields",
                        "cannot merge the keys in memory, which has no text. Remove it.");
}

bool groups_apply_to_target(const json_t *request, const Tokenized *target) {
    return target->encodings && json_is_string(request) &&
           strcmp(json_string_value(request), KIND_NAMES[BY_MESSAGES]) != 0;
}

bool groups_resolve(Call *call, const json_t *request, const Tokenized *tokenized, size_t shift,
                    const Batch *batch, Groups *groups) {
    Run *run = call->run;
    const Layout *layout = &batch->layout;
    int kind = 0;
    if (!read_kind(run, request, layout->n_sequences, &kind))
        return false;
    if (!tokenized->encodings)
        return field_refuse(run, GROUPS_PATH, "conflicting_fields",
                            "takes stretches of a text, and the input is not text.");
    if (kind == BY_MESSAGES && !tokenized->request->prompts)
        return field_refuse(
            run, GROUPS_PATH, "conflicting_fields",
            "needs `messages` as the input. For parts of a text, give their ranges.");
    ArenaMark mark = arena_mark(&run->scratch);
    start_groups(run, layout, groups);
    TextRow row;
    for (size_t b = 0; b < layout->n_sequences &&
                       texts_read_row(run, tokenized, shift, &layout->sequences[b], &row);
         b++) {
        const ChatPrompt *prompts = tokenized->request->prompts;
        texts_hide_padding(batch, b, &row);
        group_row(call, request, kind,
                  (Grouper){run, &row, prompts ? &prompts[b] : NULL, &groups->rows[b]}, b);
        finish_row(groups, b, 0);
        arena_release(&run->scratch, mark);
    }
    return run_ok(run);
}

json_t *groups_describe(Document *document, const RowGroups *row) {
    json_t *list = json_array();
    for (size_t i = 0; i < row->n_groups && run_continue_at(document->run, i); i++)
        texts_set_quotation(document, document_append(document, list, json_object()),
                            row->labels[i]);
    return list;
}

const ReplyField GROUP_REPLY[] = {
    {"text", SCHEMA_NULLABLE("string"), "Null for a last group of the tokens that are in no other.",
     .is_required = true},
    {"offsets", "{\"type\":[\"array\",\"null\"],\"items\":" SCHEMA_TYPE("integer") "}",
     "Its start and end, in `offset_unit`.", .is_required = true},
    {"in_pair", "{\"const\":true}", "It is part of `text_pair`."},
    {0},
};
