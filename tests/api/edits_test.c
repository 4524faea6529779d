/* Edits that read other rows, or bring a tensor: in a forward pass, in generation, and misused. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define GENERATE "/v1/generate"
#define EMBED "'return':[],'activations':['embed']"

TEST_EACH(an_activation_from_a_reply_can_be_sent_back, 4) {
    const char *at = row % 2 ? "layers.0.attn.scores" : "layers.1.resid_pre";
    char path[64];
    snprintf(path, sizeof path, "activations.%s", at);
    client_serve("gpt2", NULL);
    json_t *read = client_post(FORWARD, "{'tokens':[1,2,3],'activations':'%s','encoding':'%s'}", at,
                               row / 2 ? "base64" : "json");
    json_t *sent =
        client_post(FORWARD, "{'tokens':[4,5,6],'edits':[{'at':'%s','op':'set','value':%s}]}", at,
                    json_text(json_at(read, path)));
    json_t *copied = client_post(
        FORWARD, "{'tokens':[[4,5,6],[1,2,3]],'edits':[{'at':'%s','op':'copy','from_row':1}]}", at);
    expect_same_floats(json_at(sent, "output.0"), json_at(copied, "output.0"), 1e-6);
}

#define VECTORS "'config':{'d_model':2,'heads':1},'embeddings':"

TEST(rows_swap_and_a_mean_passes_over_padding) {
    const char *request =
        "{" VECTORS "[[[1,2],[3,4]],[[5,6],[7,8]],[[9,1],[2,3]]],"
        "'attention_mask':[[1,1],[1,0],[0,1]]," EMBED ",'edits':[{'at':'embed',%s}]}";
    static const char *const cases[][2] = {
        {"'op':'copy','from_row':[1,0],'rows':[0,1]",
         "[[[5,6],[7,8]],[[1,2],[3,4]],[[9,1],[2,3]]]"},
        {"'op':'mean','rows':[0]", "[[[3,4],[2.5,3.5]],[[5,6],[7,8]],[[9,1],[2,3]]]"},
        {"'op':'mean','from_row':[1,2],'positions':[-1]",
         "[[[1,2],[3.5,4.5]],[[3.5,4.5],[7,8]],[[9,1],[3.5,4.5]]]"},
        {"'op':'project','value':[0,-1e-30],'rows':[-1]",
         "[[[1,2],[3,4]],[[5,6],[7,8]],[[9,0],[2,0]]]"},
        {"'op':'add','value':[[[10,20]],[[30,40]]],'rows':[2,0]",
         "[[[31,42],[33,44]],[[5,6],[7,8]],[[19,21],[12,23]]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *expected = json_loads(cases[i][1], 0, NULL);
        expect_same_floats(json_at(client_post(FORWARD, request, cases[i][0]), "activations.embed"),
                           expected, 1e-6);
        json_decref(expected);
    }
}

#define DECODER \
    "'config':{'architecture':'decoder','layers':2,'d_model':4,'vocab_size':99,'eos_id':90},"
#define STEPS "[[[3,0,0,1],[0,2,0,0],[1,0,-4,0],[0,0,2,5],[-3,1,0,0]]]"

static const char *const EDITS[] = {
    "'at':'layers.0.resid_post','op':'mean'",
    "'at':'layers.0.attn.v','op':'copy','from_row':[1,0]",
    "'at':'layers.*.ffn.out','op':'project','value':[1,2,-1,0]",
    ("'at':'layers.0.resid_mid','op':'add','value':" STEPS),
    "'at':'layers.1.resid_pre','op':'set','positions':[3,0],'value':[[[1,2,3,4],[4,0,0,1]]]",
};

TEST_EACH(generation_makes_the_edits_of_one_pass_over_its_text, COUNT_OF(EDITS)) {
    json_t *made = client_post(GENERATE,
                               "{" DECODER "'tokens':[[1,2],[7,8]],'max_new_tokens':4,"
                               "'return':['attention'],'edits':[{%s}]}",
                               EDITS[row]);
    Floats a = json_floats(json_at(made, "results.0.tokens"));
    Floats b = json_floats(json_at(made, "results.1.tokens"));
    json_t *read = client_post(
        FORWARD,
        "{" DECODER "'tokens':[[1,2,%g,%g,%g],[7,8,%g,%g,%g]],'top_k':1,"
        "'return':['attention','predictions'],'select':{'positions':[1,2,3,4]},"
        "'edits':[{%s}]}",
        a.values[0], a.values[1], a.values[2], b.values[0], b.values[1], b.values[2], EDITS[row]);
    expect_same_floats(json_at(made, "results.1.attention.1"), json_at(read, "attention.1.1"),
                       1e-5);
    expect_same_floats(json_at(made, "results.0.tokens.3"), json_at(read, "predictions.0.3.0.id"),
                       0);
    ck_assert_ptr_null(json_object_get(made, "warnings"));
}

TEST(a_mean_of_prompts_that_read_its_position_in_different_steps_is_warned_of) {
    json_t *reply =
        client_post(GENERATE, "{" DECODER "'tokens':[[1,2,3,4,5],[7,8]],'max_new_tokens':4,"
                              "'edits':[{'at':'embed','op':'mean','positions':[3]}]}");
    EXPECT_CONTAINS(json_text(json_at(reply, "warnings")),
                    "at position 3 of row 0: `from_row` reads that position in another step");
}

static const struct {
    const char *path, *fields, *param, *words; /* with no `param`, a warning */
} MISTAKES[] = {
    {FORWARD, "'op':'copy','from_row':[0,1,1]}]", "edits[0].from_row", "the edit changes 2"},
    {FORWARD, "'op':'copy','from_row':[0,2]}]", "edits[0].from_row[1]", "rows 0 to 1"},
    {FORWARD, "'op':'mean','from_row':[1,1]}]", "edits[0].from_row", "lists 1 twice"},
    {FORWARD, "'op':'mean','value':1}]", "edits[0].value", "is not used"},
    {FORWARD, "'op':'project','value':1}]", "edits[0].value", "a vector"},
    {FORWARD, "'op':'project','value':[1,2]}]", "edits[0].value", "a vector of 4"},
    {FORWARD, "'op':'project','value':[0,0,0,0]}]", "edits[0].value", "no direction"},
    {FORWARD, "'op':'set','value':[[1,2,3,4],[1,2,3,4]]}]", "edits[0].value", "[2, 2, 4]"},
    {FORWARD, "'op':'set','value':[1,2,3,null]}]", "edits[0].value[3]", "a number"},
    {FORWARD, "'op':'zero'},{'at':'layers.0.attn.scores','op':'project','value':[1,2]}]",
     "edits[1].op", "the keys"},
    {FORWARD, "'op':'copy','from_row':[0,1]}]", NULL, "each row onto itself"},
    {FORWARD, "'op':'mean','from_row':1,'rows':[1]}]", NULL, "mean of row 1 alone"},
    {GENERATE, "'op':'mean'}],'beams':2", "edits", "with `beams`"},
    {GENERATE, "'op':'add','value':" STEPS "}],'max_new_tokens':2", "edits[0].value", "[2, 3, 4]"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    char body[512];
    snprintf(body, sizeof body, "{" DECODER "'tokens':[[1,2],[7,8]],'edits':[{'at':'embed',%s}",
             MISTAKES[row].fields);
    if (MISTAKES[row].param)
        client_expect_error(MISTAKES[row].path, body, 422, MISTAKES[row].param,
                            MISTAKES[row].words);
    else
        EXPECT_CONTAINS(json_text(json_at(client_post(MISTAKES[row].path, "%s", body), "warnings")),
                        MISTAKES[row].words);
}
