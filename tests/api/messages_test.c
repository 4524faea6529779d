/* Messages that must name the right field, or the right cure. */
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define TEN "a a a a a a a a a a "
#define LONG TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

static const char *warnings_of(const json_t *reply) {
    return json_object_get(reply, "warnings") ? json_text(json_at(reply, "warnings")) : "";
}

TEST_EACH(the_longer_half_of_a_pair_is_blamed, 2) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_tokens = row ? 8 : limits.max_tokens;
    client_serve("bert", &limits);
    if (row) {
        client_expect_error(FORWARD, "{'text':'a','text_pair':'" TEN "'}", 413, "text_pair",
                            "together");
        client_expect_error(FORWARD, "{'text':'" TEN "','text_pair':'a'}", 413, "text",
                            "`text` has");
    } else {
        client_expect_error(FORWARD, "{'text':'a','text_pair':'" LONG "'}", 422, "text_pair",
                            "together");
        client_expect_error(FORWARD, "{'text':'" LONG "','text_pair':'a'}", 422, "text",
                            "`text` has");
    }
    json_t *cut = client_post(FORWARD, "{'text':'a','text_pair':'" LONG "','truncate':true}");
    ck_assert_ptr_nonnull(strstr(warnings_of(cut), "`text_pair` was cut"));
}

static const struct {
    const char *model, *fields, *warning;
} MASKS[] = {
    {"roberta", "'text':'a [MASK]'", "Its mask is \\\"<mask>"},
    {"roberta", "'text':'a','text_pair':'[MASK]'", "`text_pair` holds"},
    {"bert", "'text':['a','<mask>']", "Its mask is \\\"[MASK]"},
    {"bert", "'text':'[mask]'", "Its mask is \\\"[MASK]"},
    {"roberta", "'text':'a <mask>'"},
    {"bert", "'text':'a [MASK]'"},
    {"gpt2", "'text':'a [MASK]'"},
};

TEST_EACH(the_mask_of_another_family_is_warned_of, COUNT_OF(MASKS)) {
    client_serve(MASKS[row].model, NULL);
    const char *found = warnings_of(client_post(FORWARD, "{%s,'return':[]}", MASKS[row].fields));
    EXPECT(MASKS[row].warning ? strstr(found, MASKS[row].warning) != NULL : !*found, "%s", found);
}

TEST(a_result_asked_for_as_an_activation_is_named) {
    client_expect_error(FORWARD, "{'tokens':[1],'activations':['ln_final']}", 422, "activations[0]",
                        "`output`");
    client_expect_error(FORWARD, "{'tokens':[1],'activations':['ln_final.hook_normalized']}", 422,
                        "activations[0]", "`output`");
    client_expect_error(FORWARD, "{'tokens':[1],'edits':[{'at':'lm_head','op':'zero'}]}", 422,
                        "edits[0].at", "`logits`");
}

TEST(a_near_name_is_found_in_any_layer) {
    client_expect_error(FORWARD,
                        "{'config':{'layers':99},'tokens':[1],'activations':['layers.77.atn.q']}",
                        422, "activations[0]", "`layers.77.attn.q`");
}

TEST(an_empty_row_has_empty_text) {
    client_serve("gpt2", NULL);
    ck_assert_str_eq(json_text(json_at(client_post("/v1/detokenize", "{'tokens':[]}"), "text")),
                     "[\"\"]");
    json_t *texts = json_at(client_post("/v1/detokenize", "{'tokens':[[],[70],[]]}"), "text");
    ck_assert_str_eq(json_string_value(json_at(texts, "0")), "");
    ck_assert_str_ne(json_string_value(json_at(texts, "1")), "");
    ck_assert_str_eq(json_string_value(json_at(texts, "2")), "");
}
