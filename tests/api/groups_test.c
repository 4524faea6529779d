/* `reduce.groups`: against transformers' attention merged in PyTorch, and against itself. */
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define GENERATE "/v1/generate"

TEST(groups_sum_the_keys_and_average_the_queries_of_transformers) {
    client_run_cases_of_models("tests/fixtures/generation/groups-*.json");
}

static const struct {
    const char *model, *fields, *groups;
} LABELS[] = {
    {"bert", "'text':'a [MASK].','reduce':{'groups':'words'}",
     "[{'text':'a','offsets':[0,1]},{'text':'[MASK]','offsets':[2,8]},{'text':'.','offsets':[8,9]},"
     "{'text':null,'offsets':null}]"},
    {"bert", "'text':'A cat?','text_pair':' On. It','reduce':{'groups':'sentences'}",
     "[{'text':'A cat?','offsets':[0,6]},{'text':'On.','offsets':[1,4],'in_pair':true},"
     "{'text':'It','offsets':[5,7],'in_pair':true},{'text':null,'offsets':null}]"},
    {"gpt2", "'text':'😀é!A','offset_unit':'utf16','reduce':{'groups':'sentences'}",
     "[{'text':'😀é!','offsets':[0,4]},{'text':'A','offsets':[4,5]}]"},
    {"gpt2", "'text':'😀é!','offset_unit':'byte','reduce':{'groups':[[4,7],[0,4]]}",
     "[{'text':'é!','offsets':[4,7]},{'text':'😀','offsets':[0,4]}]"},
    {"gpt2", "'text':' \\n','reduce':{'groups':'words'}", "[{'text':null,'offsets':null}]"},
    {"gpt2", "'text':'A!B','attention_mask':[1,1,0],'reduce':{'groups':'sentences'}",
     "[{'text':'A!','offsets':[0,2]},{'text':null,'offsets':null}]"},
};

TEST_EACH(groups_say_where_they_came_from, COUNT_OF(LABELS)) {
    client_serve(LABELS[row].model, NULL);
    char *found =
        (char *)json_text(json_at(client_post(FORWARD, "{%s}", LABELS[row].fields), "groups.0"));
    for (char *quote = found; (quote = strchr(quote, '"'));)
        *quote = '\'';
    ck_assert_str_eq(found, LABELS[row].groups);
}

TEST(a_cut_text_has_groups_only_for_what_was_read) {
    client_serve("gpt2", NULL);
    json_t *reply = client_post(
        FORWARD, "{'text':'%0100d. Gone','truncate':true,'reduce':{'groups':'sentences'}}", 7);
    ck_assert_uint_eq(json_array_size(json_at(reply, "groups.0")), 1);
    ck_assert_str_eq(json_text(json_at(reply, "groups.0.0.offsets")), "[0,64]");
}

TEST(a_range_with_no_token_keeps_its_place_and_is_warned_of) {
    client_serve("gpt2", NULL);
    json_t *reply = client_post(FORWARD, "{'text':'a','reduce':{'groups':[[0,0],[0,1],[0,1]]}}");
    ck_assert_str_eq(json_text(json_at(reply, "attention.0.0.0")), "[[0,0,0],[0,1,0],[0,0,0]]");
    EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), "Range 0 of `reduce.groups`");
    reply = client_post(GENERATE, "{'text':'a','max_new_tokens':1,'return':['attention'],"
                                  "'reduce':{'groups':[[0,0],[0,1],[0,1]]}}");
    ck_assert_str_eq(json_text(json_at(reply, "results.0.attention.0.0")), "[[0,1,0]]");
}

TEST(a_target_is_grouped_by_the_same_rule_or_stays_as_it_is) {
#define PAIR "'text':'A cat. A mat.','target_text':'The dog! Sat.'"
    client_serve("t5", NULL);
    json_t *reply = client_post(FORWARD, "{" PAIR ",'reduce':{'groups':'sentences'}}");
    ck_assert_str_eq(json_string_value(json_at(reply, "target_groups.0.1.text")), "Sat.");
    ck_assert_uint_eq(json_array_size(json_at(reply, "cross_attention.0.0.0")), 3);
    json_t *ranged = client_post(FORWARD, "{" PAIR ",'reduce':{'groups':[[0,6]]}}");
    ck_assert_uint_eq(json_array_size(json_at(ranged, "cross_attention.0.0.0.0")), 2);
    expect_same_floats(json_at(ranged, "decoder_attention"),
                       json_at(client_post(FORWARD, "{" PAIR "}"), "decoder_attention"), 0);
}

#define WATCH                                                                                     \
    "{'text':'the cat! A mat','return':['attention'],'max_new_tokens':3,'reduce':{'heads':'max'," \
    "'groups':'sentences'%s}%s}"

TEST(streams_and_top_k_count_the_same_columns) {
    client_serve("gpt2", NULL);
    json_t *whole = json_at(client_post(GENERATE, WATCH, "", ""), "results.0");
    json_t *events = client_stream(GENERATE, WATCH, "", ",'stream':true");
    json_t *best = json_at(client_post(GENERATE, WATCH, ",'top_k':1", ""), "results.0");
    ck_assert(json_equal(json_at(events, "0.groups"), json_at(whole, "groups")));
    for (size_t step = 0; step < 3; step++) {
        Floats all = json_floats(json_array_get(json_at(whole, "attention.1.0"), step));
        Floats part = json_floats(json_at(json_array_get(events, step), "attention.1.0"));
        ck_assert_uint_eq(part.count, json_array_size(json_at(whole, "groups")) + step);
        ck_assert_mem_eq(part.values, all.values, part.count * sizeof(float));
        size_t key = (size_t)json_floats(json_at(best, "attention_keys.1")).values[step];
        ck_assert(all.values[key] == json_floats(json_at(best, "attention.1")).values[step]);
    }
}

static const struct {
    const char *path, *body, *param, *words;
} MISTAKES[] = {
    {FORWARD, "{'tokens':[1],'reduce':{'groups':'words'}}", "reduce.groups", "not text"},
    {GENERATE, "{'reduce':{'groups':'words'}}", "reduce.groups", "not text"},
    {FORWARD, "{'text':'a','reduce':{'groups':'sentence'}}", "reduce.groups", "`sentences`?"},
    {FORWARD, "{'text':'a','reduce':{'groups':true}}", "reduce.groups", "a list of ranges"},
    {FORWARD, "{'text':'a','reduce':{'groups':[]}}", "reduce.groups", "at least one range"},
    {FORWARD, "{'text':'a','reduce':{'groups':[0,1]}}", "reduce.groups[0]", "[start, end]"},
    {FORWARD, "{'text':'a','reduce':{'groups':[[0,2]]}}", "reduce.groups[0][1]", "ends at 1"},
    {FORWARD, "{'text':'a','reduce':{'groups':[[[1,0]]]}}", "reduce.groups[0][0]", "ends before"},
    {FORWARD, "{'text':['a','b'],'reduce':{'groups':[[0,1]]}}", "reduce.groups", "for each"},
    {FORWARD, "{'text':['a','b'],'reduce':{'groups':[[[0,1]],7]}}", "reduce.groups[1]", "a list"},
    {FORWARD, "{'text':'é','offset_unit':'byte','reduce':{'groups':[[0,1]]}}",
     "reduce.groups[0][1]", "inside a character"},
    {FORWARD, "{'text':'😀','offset_unit':'utf16','reduce':{'groups':[[1,2]]}}",
     "reduce.groups[0][0]", "inside a character"},
    {FORWARD, "{'text':'a','reduce':{'groups':'words','words':true}}", "reduce.groups", "only one"},
    {FORWARD, "{'text':'a cat','reduce':{'groups':'sentences'},'select':{'positions':[1]}}",
     "select.positions[0]", "number of groups is 1"},
    {GENERATE, "{'text':'AB','attention_mask':[0,1],'reduce':{'groups':'words'}}", "attention_mask",
     "`reduce.groups`"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve("gpt2", NULL);
    client_expect_error(MISTAKES[row].path, MISTAKES[row].body, 422, MISTAKES[row].param,
                        MISTAKES[row].words);
}
