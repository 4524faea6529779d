#include "tests/support/tokenizer_answer.h"

#include "core/base/size.h"

static Text text_at(const json_t *question, const char *key) {
    const json_t *value = json_object_get(question, key);
    return (Text){json_string_value(value), json_string_length(value)};
}

static void append(json_t *answer, const char *key, json_int_t value) {
    if (!json_object_get(answer, key))
        json_object_set_new(answer, key, json_array());
    json_array_append_new(json_object_get(answer, key), json_integer(value));
}

static void encode(Run *run, const Tokenizer *tokenizer, const json_t *question, json_t *answer) {
    static const char *const units[] = {
        [OFFSET_CODEPOINT] = "codepoint", [OFFSET_UTF16] = "utf16", [OFFSET_BYTE] = "byte"};
    Text text = text_at(question, "text"), pair = text_at(question, "pair");
    EncodeOptions options = {
        .add_special_tokens = !json_is_false(json_object_get(question, "special")),
        .is_target = json_is_true(json_object_get(question, "target")),
        .max_tokens = (size_t)json_integer_value(json_object_get(question, "max_tokens"))};
    Encoding encoding;
    for (size_t unit = 0; unit < COUNT_OF(units); unit++) {
        options.offset_unit = (OffsetUnit)unit;
        tokenizer_encode(run, tokenizer, text, pair.data ? &pair : NULL, &options, &encoding);
        for (size_t i = 0; i < encoding.n_tokens; i++) {
            append(answer, units[unit], encoding.tokens[i].start);
            append(answer, units[unit], encoding.tokens[i].end);
        }
    }
    for (size_t i = 0; i < encoding.n_tokens; i++) {
        append(answer, "ids", encoding.tokens[i].id);
        append(answer, "types", encoding.tokens[i].type_id);
        append(answer, "sequences", encoding.tokens[i].sequence);
        append(answer, "words", encoding.tokens[i].word);
    }
    for (size_t i = 0; i < COUNT_OF(encoding.n_cut); i++)
        append(answer, "cut", (json_int_t)encoding.n_cut[i]);
}

static void decode(Run *run, const Tokenizer *tokenizer, const json_t *list, json_t *answer) {
    size_t n_ids = json_array_size(list);
    int32_t *ids = ARENA_NEW(&run->kept, int32_t, n_ids);
    for (size_t i = 0; ids && i < n_ids; i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
    for (int skips = 0; ids && skips < 2; skips++) {
        Text text = tokenizer_decode(run, tokenizer, ids, n_ids, skips);
        json_object_set_new(answer, skips ? "plain" : "decoded",
                            json_stringn(text.data, text.size));
    }
}

json_t *tokenizer_answer(const Tokenizer *tokenizer, const json_t *question) {
    Run run;
    run_start(&run, NULL);
    json_t *answer = json_object();
    if (json_object_get(question, "ids"))
        decode(&run, tokenizer, json_object_get(question, "ids"), answer);
    else
        encode(&run, tokenizer, question, answer);
    if (!run_ok(&run))
        json_object_set_new(answer, "error", json_string(run.error.message));
    run_finish(&run);
    return answer;
}
