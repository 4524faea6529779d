/* The score, its contributions and its gradients: against PyTorch, each other, and when misused. */
#include <stdio.h>
#include <stdlib.h>

#include "api/service.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define SCORE "'return':['score']"
#define PARTS "'return':['score','contributions','key_contributions']"
#define ROWS "'tokens':[[1,2,3,4,5],[8,9,3]],'attribute':{'id':[1,0],'versus':[0,1]}"

TEST(every_result_matches_pytorch) {
    client_run_cases_of_models("tests/fixtures/circuits/*.json");
}

/* Of a result with or without a first axis of layers. */
static double sum_of_row(const json_t *result, size_t b) {
    bool has_layers = json_is_array(json_array_get(result, 0));
    double sum = 0;
    for (size_t layer = 0; layer < (has_layers ? json_array_size(result) : 1); layer++) {
        Floats cells =
            json_floats(json_array_get(has_layers ? json_array_get(result, layer) : result, b));
        for (size_t i = 0; i < cells.count; i++)
            sum += cells.values[i];
    }
    return sum;
}

static double sum_of_parts(const json_t *reply, size_t b) {
    const char *name;
    json_t *part;
    double sum = 0;
    json_object_foreach (json_at(reply, "contributions"), name, part)
        sum += sum_of_row(part, b);
    return sum;
}

/* One at each place where the stream can be changed, and some inside the parts. */
#define EDITS(stack)                                                                    \
    "'edits':[{'at':'" stack "embed','op':'scale','value':2},"                          \
    "{'at':'" stack "layers.*.*','op':'scale','value':0.8},"                            \
    "{'at':'" stack "layers.0.attn.out','op':'mean','positions':[-1]},"                 \
    "{'at':'" stack "layers.*.attn.pattern','op':'add','value':0.1},"                   \
    "{'at':'" stack "layers.1.ffn.out','op':'copy','from_row':[1,0],'positions':[-1]}," \
    "{'at':'" stack "final_norm','op':'scale','value':1.5}"

static const struct {
    const char *model, *fields;
} LINEAR[] = {
    {"gpt2", EDITS("") "]"},
    {"gpt-neox", EDITS("") "]"},
    {"opt", EDITS("") "]"},
    {"llama-bf16", "'masks':{'window':2}"},
    {"gemma3", EDITS("") ",{'at':'layers.*.attn.raw','op':'add','value':0.5}]"},
    {"olmo2", EDITS("") ",{'at':'layers.*.ffn.raw','op':'add','value':0.5}]"},
    {"qwen3-sequence", EDITS("") "]"},
    {"t5", "'target_tokens':[[0,5],[0,3,4]]," EDITS(
               "decoder.") ",{'at':'decoder.layers.*.cross.out',"
                           "'op':'scale','value':3},{'at':'decoder.layers.0.resid_cross','op':'add'"
                           ",'value':1}]"},
    {"reformer", EDITS("") "]"},
    {NULL, "'config':{'architecture':'decoder','norm':'pre','positions':'xl','layers':2,"
           "'segment_length':2,'memory_length':2}"},
};

TEST_EACH(contributions_add_up_to_the_score_and_keys_to_their_heads, COUNT_OF(LINEAR)) {
    client_serve(LINEAR[row].model, NULL);
    json_t *reply = client_post(FORWARD, "{" ROWS "," PARTS ",%s}", LINEAR[row].fields);
    for (size_t b = 0; b < 2; b++) {
        EXPECT_NEAR(sum_of_parts(reply, b), sum_of_row(json_at(reply, "score"), b), 5e-5);
        EXPECT_NEAR(sum_of_row(json_at(reply, "key_contributions"), b),
                    sum_of_row(json_at(reply, "contributions.heads"), b), 5e-5);
    }
}

TEST(under_a_soft_cap_they_add_up_to_the_logit_before_it) {
    client_serve("gemma2", NULL);
    json_t *reply = client_post(FORWARD, "{'tokens':[9,10,11]," PARTS "}");
    const char *warning = json_string_value(json_at(reply, "warnings.0"));
    EXPECT_CONTAINS(warning, "before this model's soft cap");
    double cap = strtod(strstr(warning, "each logit ") + strlen("each logit "), NULL);
    EXPECT_NEAR(cap * tanh(sum_of_parts(reply, 0) / cap), sum_of_row(json_at(reply, "score"), 0),
                1e-5);
}

TEST(under_int8_sums_hold_within_its_rounding_and_gradients_are_refused) {
    Service *service = (Service *)client_serve(NULL, NULL);
    service->quantizes = true;
    ck_assert(service_load(service, "q", FIXTURE_MODELS "llama", &(Error){0}));
    json_t *reply =
        client_post(FORWARD, "{" ROWS ",'return':['contributions','neuron_contributions'],"
                             "'sweep':{'at':'layers.1.ffn.out','op':'zero'}}");
    json_t *single = client_post(FORWARD, "{" ROWS "," SCORE
                                          ",'edits':[{'at':'layers.1.ffn.out','op':'zero'}]}");
    expect_same_floats(json_at(reply, "sweep"), json_at(single, "score"), 1e-5);
    EXPECT_NEAR(sum_of_parts(reply, 0), sum_of_row(json_at(reply, "score"), 0), 0.05);
    EXPECT_NEAR(sum_of_row(json_at(reply, "neuron_contributions"), 0),
                sum_of_row(json_at(reply, "contributions.ffn"), 0), 0.05);
    client_expect_error(FORWARD, "{" ROWS ",'gradients':'embed'}", 422, "gradients", "int8");
    client_expect_error(FORWARD,
                        "{" ROWS ",'sweep':{'at':'embed','op':'zero','method':'gradient'}}", 422,
                        "sweep.method", "int8");
}

TEST(select_keeps_some_of_each_result) {
    const char *request = ROWS ",'return':['contributions','key_contributions',"
                               "'neuron_contributions'],'gradients':['layers.*.attn.pattern']";
    static const char *const same[][2] = {
        {"contributions.heads.0.1.0", "contributions.heads.1.1.3"},
        {"contributions.ffn.0", "contributions.ffn.1"},
        {"contributions.rest", "contributions.rest"},
        {"key_contributions.0.1.1", "key_contributions.1.1.0"},
        {"neuron_contributions.0", "neuron_contributions.1"},
        {"gradients.layers.1.attn.pattern.1.0.0", "gradients.layers.1.attn.pattern.1.3.2"},
    };
    client_serve("llama", NULL);
    json_t *all = client_post(FORWARD, "{%s}", request);
    json_t *some = client_post(
        FORWARD, "{%s,'select':{'layers':[1],'heads':[3,0],'positions':[-1]}}", request);
    for (size_t i = 0; i < COUNT_OF(same); i++)
        expect_same_floats(json_at(some, same[i][0]), json_at(all, same[i][1]), 1e-6);
    ck_assert_uint_eq(json_object_size(json_at(some, "gradients")), 1);
    ck_assert_ptr_null(json_object_get(some, "warnings"));
}

TEST(a_layer_that_select_names_from_both_ends_fills_both_slots) {
    static const char *const names[] = {"contributions.heads",     "contributions.cross_heads",
                                        "contributions.ffn",       "key_contributions",
                                        "cross_key_contributions", "neuron_contributions"};
    client_serve("t5", NULL);
    json_t *reply = client_post(
        FORWARD, "{'tokens':[[1,2,3],[4,5]],'target_tokens':[[0,5],[0,6]],'target_select':{'layers'"
                 ":[1,0,-1]},"
                 "'return':['contributions','key_contributions','neuron_contributions']}");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *slots = json_at(reply, names[i]);
        expect_same_floats(json_array_get(slots, 2), json_array_get(slots, 0), 0);
    }
}

TEST(a_short_row_has_the_gradients_that_it_has_alone) {
    const char *request = "'attribute':{'id':4},'return':[],'gradients':['layers.0.attn.scores']";
    client_serve("gpt2", NULL);
    json_t *both = client_post(FORWARD, "{'tokens':[[1,2,3],[8,9]],%s}", request);
    json_t *alone = client_post(FORWARD, "{'tokens':[8,9],%s}", request);
    Floats own = json_floats(json_at(alone, "gradients.layers.0.attn.scores.0.1.1"));
    Floats found = json_floats(json_at(both, "gradients.layers.0.attn.scores.1.1"));
    ck_assert(own.values[0] != 0);
    for (size_t i = 0; i < found.count; i++)
        EXPECT_NEAR(found.values[i], i == 3 || i == 4 ? own.values[i - 3] : 0, 1e-6);
}

TEST(more_rows_than_one_chunk_each_get_their_own_score) {
    enum { N_ROWS = 200 };
    char rows[4 * N_ROWS + 1], ids[2 * N_ROWS + 1];
    for (size_t b = 0; b < N_ROWS; b++) {
        sprintf(rows + 4 * b, ",[%zu]", b % 7);
        sprintf(ids + 2 * b, ",%zu", b % 10);
    }
    json_t *reply = client_post(
        FORWARD, "{'tokens':[%s],'attribute':{'id':[%s],'versus':3},'return':['score','logits']}",
        rows + 1, ids + 1);
    Floats scores = json_floats(json_at(reply, "score")),
           logits = json_floats(json_at(reply, "logits"));
    for (size_t b = 0; b < N_ROWS; b++)
        EXPECT_NEAR(scores.values[b], logits.values[10 * b + b % 10] - logits.values[10 * b + 3],
                    1e-6);
}

TEST(integrated_gradients_follow_the_score_through_a_copy) {
    json_t *reply = client_post(
        FORWARD,
        "{'config':{'layers':2},'tokens':[[1,2,3],[6,5,4]],'return':['attribution','score'],"
        "'attribute':{'id':7,'of':'logprob','position':1,'method':'integrated_gradients'},"
        "'edits':[{'at':'layers.0.attn.pattern','op':'copy','from_row':[1,0]}]}");
    for (size_t b = 0; b < 2; b++) {
        const json_t *said = json_array_get(json_at(reply, "attributed"), b);
        EXPECT_NEAR(json_number_value(json_at(said, "logit")),
                    sum_of_row(json_at(reply, "score"), b), 1e-5);
        ck_assert(json_is_true(json_at(said, "settled")));
    }
}

/* Llama's earlier ids are bytes to fall back on, some of which read as its letters do. */
static const struct {
    const char *model;
    int first, end;
} LABELS[] = {{"gpt2", 260, 281}, {"bert", 0, 70}, {"llama", 259, 314}, {"bert-sequence", 0, 3}};

TEST_EACH(a_label_from_a_reply_names_its_id, COUNT_OF(LABELS)) {
    client_serve(LABELS[row].model, NULL);
    const char *request = "{'tokens':[9,10]," SCORE ",'attribute':{'id':%s,'versus':[%s]}}";
    for (int id = LABELS[row].first; id < LABELS[row].end; id++) {
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        json_t *by_id = client_post(FORWARD, request, number, "0");
        const char *label = json_text(json_at(by_id, "attributed.0.label"));
        if (!strchr(label, '\'')) /* which would become a quote */
            ck_assert(json_equal(client_post(FORWARD, request, label, "0"), by_id));
    }
}

static const struct {
    const char *model, *fields, *param, *words; /* with no `param`, a warning */
} MISTAKES[] = {
    {"gpt2", SCORE ",'attribute':{'id':'zq'}", "attribute.id", "2 tokens: \"z\" ("},
    {"gpt2", SCORE ",'attribute':{'versus':[1,'']}", "attribute.versus[1]", "makes no token"},
    {"bert", SCORE ",'attribute':{'id':'\\u2603'}", "attribute.id", "only as \"[UNK]\""},
    {"bert-sequence", SCORE ",'attribute':{'id':'x'}", "attribute.id", "classes are: low"},
    {NULL, SCORE ",'attribute':{'id':'a'}", "attribute.id", "Give an id"},
    {NULL, SCORE ",'attribute':{'id':true}", "attribute.id", "an id, or the text"},
    {NULL, SCORE ",'attribute':{'id':[1,2,3]}", "attribute.id", "the batch has 2 rows"},
    {NULL, SCORE ",'attribute':{'versus':[1,10]}", "attribute.versus[1]", "from 0 to 9"},
    {NULL, SCORE ",'attribute':{'position':[2,2]}", "attribute.position[1]", "only 2 positions"},
    {"bert-qa", SCORE ",'attribute':{'of':'logprob'}", "attribute.of", "not classes"},
    {"bert-bare", SCORE, "return", "has no head"},
    {"bert", PARTS, "return", "`sweep`"},
    {"modernbert", PARTS, "return", "`sweep`"},
    {"transfo-xl-pre", PARTS, "return", "`sweep`"},
    {"gpt2", PARTS ",'attribute':{'of':'logprob'}", "attribute.of", "`sweep`"},
    {"reformer-qa", PARTS, "attribute.position", "is required"},
    {NULL,
     PARTS ",'config':{'architecture':'decoder','norm':'pre','positions':'xl','memory_length':2},"
           "'memory':{'states':[[[[1,2,3,4,0,0,2,1]],[[0,2,1,1,3,0,1,2]]]],'positions':[5,8]}",
     "return", "`memory`"},
    {"gpt2", "'gradients':['layers.0.attn.zz']", "gradients[0]", "`layers.0.attn.z`"},
    {"reformer", "'gradients':['layers.*.attn.buckets']", "gradients[0]", "whole numbers"},
    {"gpt2", "'return':['gradients']", "return[0]", "in the field `gradients`"},
    {"gpt2", SCORE ",'attribute':{'id':[1,2],'versus':2}", NULL, "the same in row 1"},
    {"gpt2", SCORE ",'attribute':{'method':'integrated_gradients'}", NULL,
     "`attribute.method` has no"},
    {"bert", "'gradients':'embed'", NULL, "`gradients` explains each row's last position"},
    {"gpt2", PARTS ",'edits':[{'at':'layers.1.attn.z','op':'zero'}]", NULL, "before `edits[0]`"},
    {"gpt2", "'return':['neuron_contributions'],'edits':[{'at':'layers.*.ffn.out','op':'zero'}]",
     NULL, "before `edits[0]`"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    char body[512];
    snprintf(body, sizeof body, "{'tokens':[[1,2,3],[4,5]],%s}", MISTAKES[row].fields);
    client_serve(MISTAKES[row].model, NULL);
    if (MISTAKES[row].param)
        client_expect_error(FORWARD, body, 422, MISTAKES[row].param, MISTAKES[row].words);
    else
        EXPECT_CONTAINS(json_text(json_at(client_post(FORWARD, "%s", body), "warnings")),
                        MISTAKES[row].words);
}
