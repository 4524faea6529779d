/* An exact sweep against the same edits sent one at a time, and sweeps that are misused. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define AIM "'attribute':{'id':[3,4,5],'versus':2}"
/* Rows 0 and 1 differ from their third token on, and row 2 is shorter. */
#define RAGGED "'tokens':[[1,2,3,4,5],[1,2,6,4,7],[8,9,3]]," AIM
#define PADDED                                            \
    "'tokens':[[1,2,3,4,5],[1,2,6,4,7],[8,9,3,0,0]]," AIM \
    ",'attention_mask':[[1,1,1,1,1],[0,1,0,1,1],[1,1,1,0,0]]"
#define TEN_AND_ONE "[1,2,3,4,5,6,7,8,9,1,2]"
#define TARGETS RAGGED ",'target_tokens':[[0,5,6],[0,5,7],[0,3]]"
#define DECODER "'config':{'architecture':'decoder','layers':3,'norm':'pre'},"
#define PATCH "'op':'copy','from_row':0"
#define ZERO "'op':'zero'"

enum { HEADS = 1, POSITIONS = 2 };

static const struct {
    const char *model, *request;
    const char *before_layer, *after_layer; /* the two halves of `at` */
    const char *edit;
    int over;
    const char *edits; /* each followed by a comma */
} SWEEPS[] = {
    {"gpt2", RAGGED, "layers.", ".attn.z", PATCH, HEADS | POSITIONS},
    {"gpt2", PADDED, "layers.", ".resid_post", PATCH, POSITIONS},
    {"gpt2", PADDED, "layers.", ".attn.pattern", "'op':'mean'", HEADS},
    {"gpt2", RAGGED, "layers.", ".attn.scores", "'op':'scale','value':3", POSITIONS},
    {"gpt2", RAGGED, "layers.", ".ffn.post", ZERO ",'positions':[-1,1]"},
    {"gpt2", RAGGED, "layers.", ".attn.k", "'op':'copy','from_row':[1,0,0],'heads':[1]", POSITIONS},
    {"gpt2", RAGGED, "", "pos_embed", ZERO, POSITIONS},
    {"gpt2", RAGGED, "", "final_norm", "'op':'add','value':1", POSITIONS},
    {"gpt2", "'tokens':[[1,2,3],[1,2,6],[8,9,3]],'attribute':{'id':3,'position':[0,1,2]}",
     "layers.", ".resid_mid", ZERO, POSITIONS},
    {"gpt-neox", RAGGED, "layers.", ".attn.out", PATCH, POSITIONS},
    {"gemma2", RAGGED, "layers.", ".attn.v", PATCH, HEADS | POSITIONS},
    {"phi3-longrope", PADDED, "layers.", ".resid_pre", ZERO, POSITIONS},
    /* Past 8 positions these two have other frequencies, also for a trial of the last token. */
    {"phi3-longrope",
     "'tokens':[" TEN_AND_ONE "," TEN_AND_ONE "," TEN_AND_ONE "]," AIM ",'attention_mask':"
     "[[1,1,1,1,1,1,1,1,1,1,1],[0,1,1,1,1,1,1,1,1,1,1],[0,0,1,1,1,1,1,1,1,1,0]]",
     "layers.", ".attn.z", ZERO, POSITIONS},
    {"mistral-dynamic", RAGGED ",'position_ids':[[0,1,20,3,4],[0,1,2,3,20],[20,1,2]]", "layers.",
     ".attn.z", ZERO, POSITIONS},
    {"roberta", PADDED, "layers.", ".attn.q", ZERO, HEADS},
    {"modernbert-sequence", "'tokens':[[1,2,3],[1,2,6],[8,9]],'attribute':{'id':1}", "layers.",
     ".ffn.out", PATCH, POSITIONS},
    {"qwen3-sequence", "'tokens':[[9,10,11],[9,10,12],[8,9]],'attribute':{'id':1}", "layers.",
     ".attn.z", PATCH, HEADS},
    {"t5", TARGETS, "layers.", ".attn.z", PATCH, HEADS},
    {"t5", TARGETS, "decoder.layers.", ".cross.v", ZERO, HEADS | POSITIONS},
    {"t5", TARGETS, "decoder.layers.", ".cross.pattern", PATCH, POSITIONS},
    {"bart",
     PADDED ",'target_tokens':[[0,5,6],[0,5,7],[0,3,4]],"
            "'cross_masks':{'bias':[[0,0,0,0,1],[2,0,0,0,0],[0,0,3,0,0]]}",
     "decoder.layers.", ".resid_post", ZERO, POSITIONS},
    {"reformer", RAGGED, "layers.", ".resid_post", PATCH, POSITIONS},
    {"reformer-lsh", RAGGED, "layers.", ".attn.pattern", ZERO, HEADS},
    {"transfo-xl", RAGGED, "layers.", ".attn.pattern", PATCH, HEADS},
    {NULL,
     DECODER RAGGED ",'masks':{'window':3,'blocked':[[0,0,0,0,0],[1,0,0,0,0],[0,1,0,0,0],"
                    "[0,0,0,0,0],[0,0,0,1,0]]}",
     "layers.", ".resid_post", ZERO, POSITIONS},
    /* Path patching: a later value is held at what an unswept row has. */
    {NULL, DECODER RAGGED, "layers.", ".attn.z", PATCH ",'rows':[1]", HEADS,
     "{'at':'layers.2.attn.k','op':'copy','from_row':0},"
     "{'at':'layers.1.attn.pattern','op':'mean','from_row':[0,2],'positions':[-1]},"
     "{'at':'layers.1.ffn.out','op':'add','value':[[[1,0,0,0,0,0,0,2],[0,1,0,0,0,0,0,0],"
     "[0,0,3,0,0,0,0,0],[0,0,0,2,0,0,0,0],[1,0,0,0,-1,0,0,0]]]},"},
    /* Here what the sweep changes in one row reaches the others. */
    {NULL, DECODER RAGGED, "layers.", ".attn.z", ZERO, HEADS | POSITIONS,
     "{'at':'layers.1.ffn.out','op':'mean'},"},
    {"t5", TARGETS, "layers.", ".resid_post", ZERO ",'rows':[2,0]", 0,
     "{'at':'decoder.layers.1.cross.k','op':'copy','from_row':2},"},
};

TEST_EACH(an_exact_sweep_equals_single_edits, COUNT_OF(SWEEPS)) {
    static const char *const overs[] = {"", "'heads'", "'positions'", "'heads','positions'"};
    __typeof__(SWEEPS[0]) own = SWEEPS[row];
    const char *edits = own.edits ? own.edits : "";
    client_serve(own.model, NULL);
    json_t *reply = client_post(
        FORWARD, "{%s,'return':[],'edits':[%.*s],'sweep':{'at':'%s%s%s',%s,'over':[%s]}}",
        own.request, (int)strlen(edits) - (*edits != 0), edits, own.before_layer,
        *own.before_layer ? "*" : "", own.after_layer, own.edit, overs[own.over]);
    Floats shape = json_floats(json_at(reply, "shapes.sweep"));
    size_t n_rows = (size_t)shape.values[1], n_heads = (size_t)shape.values[2];
    size_t n_positions = (size_t)shape.values[3], n_changed = 0;
    Floats found = json_floats(json_at(reply, "sweep")),
           base = json_floats(json_at(reply, "score"));
    bool is_of_target = strstr(own.before_layer, "decoder") && !strstr(own.after_layer, "cross.v");
    Floats lengths = json_floats(json_at(reply, is_of_target ? "target_lengths" : "lengths"));

    for (size_t place = 0; place < found.count / n_rows; place++) {
        size_t t = place % n_positions, h = place / n_positions % n_heads;
        size_t layer = place / n_positions / n_heads;
        char number[24], head[40], position[48];
        snprintf(number, sizeof number, "%zu", layer);
        snprintf(head, sizeof head, ",'heads':[%zu]", h);
        snprintf(position, sizeof position, ",'positions':[%zu]", t);
        Floats single = json_floats(json_at(
            client_post(FORWARD, "{%s,'return':['score'],'edits':[%s{'at':'%s%s%s',%s%s%s}]}",
                        own.request, edits, own.before_layer, *own.before_layer ? number : "",
                        own.after_layer, own.edit, own.over & HEADS ? head : "",
                        own.over & POSITIONS ? position : ""),
            "score"));
        for (size_t r = 0; r < n_rows; r++) {
            size_t b = n_rows == 1 ? 1 : n_rows == 2 ? 2 - 2 * r : r; /* as `rows` above */
            float expected = (float)t < lengths.values[b] ? single.values[b] : 0;
            EXPECT_NEAR(found.values[((layer * n_rows + r) * n_heads + h) * n_positions + t],
                        expected, 2e-5);
            n_changed += fabsf(single.values[b] - base.values[b]) > 1e-3F;
        }
    }
    ck_assert_uint_gt(n_changed, 0);
}

/* Each of the 2 x 3 x 2 x 30 places makes a trial of up to 30 tokens. */
#define TEN "1,2,3,4,5,6,7,8,9,0"
#define THIRTY "[" TEN "," TEN "," TEN "]"
#define LONG "'tokens':[" THIRTY "," THIRTY "," THIRTY "]," AIM ",'return':[]"
#define EVERYWHERE "'sweep':{'at':'layers.*.attn.z'," ZERO ",'over':['heads','positions']"

TEST(memory_does_not_grow_with_the_places_and_changes_no_score) {
    Limits limits = LIMITS_DEFAULT;
    client_serve("gpt2", &limits);
    json_t *roomy = client_post(FORWARD, "{" LONG "," EVERYWHERE "}}");
    limits.max_memory = 2 * MIB; /* all trials at once would take 5 */
    client_serve("gpt2", &limits);
    json_t *tight = client_post(FORWARD, "{" LONG "," EVERYWHERE "}}");
    expect_same_floats(json_at(tight, "sweep"), json_at(roomy, "sweep"), 2e-5);
}

TEST(a_sweep_past_the_deadline_is_refused_before_any_work) {
    client_expect_error(FORWARD,
                        "{'config':{'layers':300,'d_model':256,'heads':256,'d_ff':512}," LONG
                        "," EVERYWHERE "}}",
                        413, "sweep", "with `select`, or fewer `rows`; or estimate");
}

TEST(a_sweep_counts_towards_the_values_of_a_reply) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_values = 300;
    client_serve("gpt2", &limits);
    client_expect_error(FORWARD, "{" LONG "," EVERYWHERE "}}", 413, NULL, "`sweep`, of shape");
}

/* With grouped keys, query heads 3 and 0 read key heads 1 and 0. */
TEST_EACH(select_narrows_the_places_in_its_own_order, 2) {
    const char *sweep = "'return':[],'sweep':{'at':'layers.*.attn.v'," PATCH
                        ",'rows':[1],'over':['heads','positions'],'method':";
    const char *method = row ? "'gradient'" : "'exact'";
    client_serve("llama", NULL);
    json_t *all = client_post(FORWARD, "{" RAGGED ",%s%s}}", sweep, method);
    json_t *some = client_post(
        FORWARD, "{" RAGGED ",%s%s},'select':{'layers':[-1,0],'heads':[3,0],'positions':[-1,2]}}",
        sweep, method);
    ck_assert_str_eq(json_text(json_at(some, "shapes.sweep")), "[2,1,2,2]");
    expect_same_floats(json_at(some, "sweep.0.0.0.0"), json_at(all, "sweep.1.0.1.4"), 1e-5);
    expect_same_floats(json_at(some, "sweep.1.0.1.1"), json_at(all, "sweep.0.0.0.2"), 1e-5);
    ck_assert_ptr_null(json_object_get(some, "warnings"));
}

/* The first order is all that a small edit has, also where no reference can follow. */
static const char *const VARIANTS[][2] = {
    {"reformer-local", "attn.pattern"}, {"reformer-lsh", "attn.v"},
    {"reformer-lsh", "attn.pattern"},   {"transfo-xl", "attn.scores"},
    {"transfo-xl", "resid_mid"},
};

TEST_EACH(the_gradient_method_agrees_with_the_exact_one_on_small_edits, COUNT_OF(VARIANTS)) {
    const char *request = "{" RAGGED ",'return':[],'select':{'layers':[-1]},'sweep':{'at':"
                          "'layers.*.%s','op':'scale','value':1.003,'method':'%s'}}";
    client_serve(VARIANTS[row][0], NULL);
    json_t *reply = client_post(FORWARD, request, VARIANTS[row][1], "exact");
    Floats base = json_floats(json_at(reply, "score")),
           exact = json_floats(json_at(reply, "sweep"));
    Floats estimate =
        json_floats(json_at(client_post(FORWARD, request, VARIANTS[row][1], "gradient"), "sweep"));
    double change = 0, error = 0;
    for (size_t b = 0; b < base.count; b++) {
        change += fabsf(exact.values[b] - base.values[b]);
        error += fabsf(exact.values[b] - estimate.values[b]);
    }
    EXPECT(error < 0.03 * change, "off by %g in %g", error, change);
}

TEST_EACH(a_sweep_changes_no_other_result, 2) {
    const char *request =
        TARGETS ",'activations':['decoder.layers.1.*'],'return':['output','score',"
                "'cross_attention','head_stats','logit_lens','contributions']";
    client_serve("t5", NULL);
    json_t *plain = client_post(FORWARD, "{%s}", request);
    json_t *both =
        client_post(FORWARD, "{%s,'sweep':{'at':'decoder.layers.*.attn.z'," ZERO ",'method':'%s'}}",
                    request, row ? "gradient" : "exact");
    json_object_del(both, "sweep");
    json_object_del(json_at(both, "shapes"), "sweep");
    ck_assert(json_equal(plain, both));
}

static const struct {
    const char *model, *fields, *param, *words; /* with no `param`, a warning */
} MISTAKES[] = {
    {"bert-bare", "'at':'embed'," ZERO "}", "sweep", "has no head"},
    {"gpt2", "'at':'layers.*.attn.*'," ZERO "}", "sweep.at", "one activation"},
    {"gpt2", "'at':'layers.*.attn.zz'," ZERO "}", "sweep.at", "`layers.*.attn.z`"},
    {"gpt2", "'at':'embed'}", "sweep.op", "is required"},
    {"gpt2", "'at':'embed'," ZERO ",'rows':[2,-1]}", "sweep.rows", "row 2 from both ends"},
    {"gpt2", "'at':'embed','op':'copy'}", "sweep.from_row", "is required"},
    {"gpt2", "'at':'embed','op':'add','value':[1]}", "sweep.value", "a vector of 20"},
    {"gpt2", "'at':'embed'," ZERO ",'over':['heads']}", "sweep.over", "`attn.z`"},
    {"gpt2", "'at':'embed'," ZERO ",'over':['layers']}", "sweep.over[0]", "`*` for the layer"},
    {"gpt2", "'at':'embed'," ZERO ",'over':['positions'],'positions':[0]}", "sweep.positions",
     "`select.positions`"},
    {"t5", "'at':'decoder.layers.0.attn.z'," ZERO ",'over':['heads'],'heads':[0]}", "sweep.heads",
     "`target_select.heads`"},
    {"reformer", "'at':'layers.*.attn.buckets'," ZERO ",'method':'gradient'}", "sweep.method",
     "whole numbers"},
    {"reformer", "'at':'layers.*.attn.buckets'," ZERO "},'select':{'layers':[0]}", "sweep.at",
     "none of the layers"},
    {"reformer", "'at':'layers.*.attn.buckets'," ZERO "}", NULL, "Not every layer"},
    {"gpt2", "'at':'embed'," PATCH ",'rows':[0]}", NULL, "`sweep` has no effect"},
    {"gpt2", "'at':'embed'," PATCH "}", NULL, "from row 0, of 5 tokens, into row 2, of 3"},
    {"gpt2", "'at':'layers.*.attn.z'," ZERO "},'select':{'heads':[0]}", NULL,
     "`select.heads` has no"},
    {"gpt2", "'at':'layers.0.attn.z'," ZERO "},'select':{'layers':[1]}", NULL,
     "`select.layers` has no"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    char body[512];
    snprintf(body, sizeof body, "{" RAGGED ",'return':[],'sweep':{%s}", MISTAKES[row].fields);
    client_serve(MISTAKES[row].model, NULL);
    if (MISTAKES[row].param)
        client_expect_error(FORWARD, body, 422, MISTAKES[row].param, MISTAKES[row].words);
    else
        EXPECT_CONTAINS(json_text(json_at(client_post(FORWARD, "%s", body), "warnings")),
                        MISTAKES[row].words);
}
