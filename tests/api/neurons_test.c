/* Chosen features and positions, and their reductions: against transformers, and their refusals. */
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define GENERATE "/v1/generate"

TEST(chosen_cells_and_their_edits_are_those_of_pytorch) {
    client_run_cases_of_models("tests/fixtures/words/neurons-*.json");
}

#define TWO_ROWS "'tokens':[[1,2],[3]],"
#define WRITTEN "'reduce':{'rows':'written'}"
#define EDIT(fields) "'tokens':[1,2],'edits':[{" fields "}]"

static const struct {
    const char *model, *path, *body, *param, *words;
} MISTAKES[] = {
    {"gpt2", FORWARD, "{" TWO_ROWS "'activations':['layers.0.attn.*'],'select':{'features':[0]}}",
     "select.features", "`layers.0.attn.scores` is the keys"},
    {"gpt2", FORWARD,
     "{" TWO_ROWS "'gradients':['layers.0.attn.pattern'],'select':{'features':[0]}}",
     "select.features", "`layers.0.attn.pattern` is the keys"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'activations':['*.*.attn.q'],'select':{'features':[0,10]}}",
     "select.features[1]", "`layers.0.attn.q` has features 0 to 9"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'return':['neuron_contributions'],'select':{'features':[28]}}",
     "select.features[0]", "0 to 27"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'features':[19,-1]}}", "select.features", "19 twice"},
    {"gpt2", FORWARD, "{" EDIT("'at':'layers.0.attn.pattern','op':'zero','features':[0]") "}",
     "edits[0].features", "is the keys"},
    {"gpt2", FORWARD, "{" EDIT("'at':'embed','op':'zero','features':[20]") "}",
     "edits[0].features[0]", "0 to 19"},
    {"gpt2", FORWARD, "{" EDIT("'at':'embed','op':'set','value':[1,2,3],'features':[0,1]") "}",
     "edits[0].value", "vector of 2"},
    {"gpt2", GENERATE, "{" EDIT("'at':'embed','op':'zero','features':[1,1]") "}",
     "edits[0].features", "twice"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'sweep':{'at':'*.*.ffn.post','op':'zero','features':[28]}}",
     "sweep.features[0]", "0 to 27"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'positions':[[0]]}}", "select.positions", "2 rows"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'positions':[[0],[1]]}}", "select.positions[1][0]",
     "row 1 has only 1"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'positions':[[0],0]}}", "select.positions[1]",
     "list"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'positions':[[],[]]}}", "select.positions", "empty"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'target_select':{'positions':0}}", "target_select.positions",
     "must be a list"},
    {"gpt2", FORWARD,
     "{" TWO_ROWS "'select':{'positions':[[0],[0]]},"
     "'sweep':{'at':'embed','op':'zero','over':['positions']}}",
     "select.positions", "`sweep`"},
    {"gpt2", FORWARD, "{" TWO_ROWS "'select':{'positions':'mask'}}", "select.positions",
     "no mask token"},
    {"bert", FORWARD, "{'text':['[MASK]','a'],'select':{'positions':'mask'}}", "select.positions",
     "row 1 has no"},
    {"bert", FORWARD, "{'text':'[MASK]','select':{'positions':'mask'},'reduce':{'words':true}}",
     "select.positions", "`reduce.words`"},
    {"bart", FORWARD,
     "{'text':'a','target_text':'a <mask> a','target_select':{'positions':'mask'}," WRITTEN "}",
     "target_select.positions", "`reduce.rows`"},
    {"gpt2", FORWARD,
     "{" TWO_ROWS "'activations':['*.*.attn.scores'],'reduce':{'positions':'max'}}",
     "reduce.positions", "holds keys"},
    {"reformer-lsh", FORWARD,
     "{" TWO_ROWS "'activations':['*.*.attn.buckets'],'reduce':{'positions':'mean'}}",
     "reduce.positions", "holds buckets"},
    {"bert", FORWARD, "{" TWO_ROWS WRITTEN "}", "reduce.rows", "no next token"},
    {"gpt2", FORWARD, "{'tokens':[1]," WRITTEN "}", "reduce.rows", "two tokens"},
    {"t5", FORWARD, "{'tokens':[1]," WRITTEN "}", "reduce.rows", "`target_text`"},
    {"gpt2", GENERATE, "{" TWO_ROWS WRITTEN "}", "reduce.rows", "/v1/forward"},
    {"gpt2", GENERATE, "{" TWO_ROWS "'reduce':{'positions':'max'}}", "reduce.positions",
     "/v1/forward"},
    {"gpt2", GENERATE, "{" TWO_ROWS "'select':{'features':[0]}}", "select.features", "/v1/forward"},
    {"gpt2", GENERATE, "{" TWO_ROWS "'select':{'positions':[[0],[0]]}}", "select.positions[0]",
     "an integer"},
    {"gpt2", GENERATE, "{" TWO_ROWS "'select':{'positions':'mask'}}", "select.positions", "a list"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve(MISTAKES[row].model, NULL);
    client_expect_error(MISTAKES[row].path, MISTAKES[row].body, 422, MISTAKES[row].param,
                        MISTAKES[row].words);
}

static const struct {
    const char *fields, *warning;
} POINTLESS[] = {
    {"'select':{'features':[0]}", "`select.features` has no effect"},
    {"'reduce':{'positions':'max'}", "`reduce.positions` has no effect"},
    {"'reduce':{'layers':'max'}", "has no effect without `attention`"},
    {WRITTEN, "has no effect without"},
};

TEST_EACH(a_field_with_no_effect_is_warned_of, COUNT_OF(POINTLESS)) {
    client_serve("gpt2", NULL);
    json_t *reply =
        client_post(FORWARD, "{" TWO_ROWS "'return':['pooled'],%s}", POINTLESS[row].fields);
    EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), POINTLESS[row].warning);
    ck_assert_uint_eq(json_array_size(json_at(reply, "warnings")), 1);
}

TEST(a_row_with_no_chosen_token_has_no_place_for_its_maximum) {
    client_serve("gpt2", NULL);
    json_t *reply =
        client_post(FORWARD, "{" TWO_ROWS "'activations':['embed'],'reduce':{'positions':'max'},"
                             "'select':{'positions':[1],'features':[0]}}");
    ck_assert_str_eq(json_text(json_at(reply, "max_positions.embed")), "[[[1]],[[-1]]]");
}

TEST(written_rows_leave_padding_out) {
    client_serve("gpt2", NULL);
    json_t *reply = client_post(FORWARD, "{'tokens':[[1,2,3],[5,6,7]]," WRITTEN
                                         ",'attention_mask':[[1,1,0],[0,1,1]]}");
    ck_assert_str_eq(json_text(json_at(reply, "written_tokens.0")), "[2]");
    ck_assert_str_eq(json_text(json_at(reply, "attention.0.0.0")), "[[1,0,0],[0,0,0]]");
    ck_assert_str_eq(json_text(json_at(reply, "attention.0.1.0")), "[[0,0,0],[0,1,0]]");
}

TEST(labels_name_the_written_rows) {
    client_serve("t5", NULL);
    json_t *reply = client_post(
        FORWARD, "{'tokens':[1],'target_tokens':[0,8,9],'labels':[5,6,-100]," WRITTEN "}");
    ck_assert_str_eq(json_text(json_at(reply, "written_tokens")), "[[5,6]]");
    ck_assert_ptr_null(json_object_get(reply, "warnings"));
}

TEST(written_rows_align_the_words_of_transformers) {
    client_run_cases_of_models("tests/fixtures/words/alignment-*.json");
}

TEST(positions_are_listed_only_where_attention_counts_the_tokens_read) {
    client_serve("t5", NULL);
    const char *request = "{'text':'a','target_text':'a cats','select':{'positions':[[0]]},"
                          "'target_select':{'positions':[[-1]]},%s}";
    json_t *written = client_post(FORWARD, request, WRITTEN);
    ck_assert_str_eq(json_text(json_at(written, "positions")), "[[0]]");
    ck_assert_ptr_null(json_object_get(written, "target_positions"));
    json_t *words = client_post(FORWARD, request, "'reduce':{'words':true}");
    ck_assert_ptr_null(json_object_get(words, "positions"));
}
