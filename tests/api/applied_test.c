/* What a request asks is applied, or the reply warns that it was not. */
#include <math.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define GENERATE "/v1/generate"
/* With seed 0 it never chooses 90 soon, so rows run to their length. */
#define DECODER \
    "'config':{'architecture':'decoder','vocab_size':99,'eos_id':90},'max_new_tokens':4,"
#define UNEVEN DECODER "'tokens':[[1,2,3,4,5,6],[7,8]],"
#define COPY "'edits':[{'at':'layers.0.resid_post','op':'copy','from_row':0,'rows':[1],"
#define ZERO "'edits':[{'at':'layers.*.resid_post','op':'zero',"

static const struct {
    const char *path, *fields, *warning;
} REQUESTS[] = {
    {GENERATE, UNEVEN COPY "'positions':[3]}]", "position 3 of row 1: `from_row` reads"},
    {GENERATE, UNEVEN COPY "'positions':[1,-1,-2]}]"},
    {GENERATE, DECODER "'tokens':[[1,2],[7,8]]," COPY "'positions':[3]}]"},
    {GENERATE, DECODER "'tokens':[[1],[7,8]]," COPY "'positions':[-2]}]", "prompt of `from_row`"},
    {GENERATE, DECODER "'tokens':[1]," ZERO "'positions':[-2]}]", "position -2 of row 0"},
    {GENERATE, UNEVEN ZERO "'positions':[-3]}]", "position -3 of row 1"},
    {GENERATE, UNEVEN ZERO "'positions':[8]}]"},
    {GENERATE,
     "'config':{'architecture':'decoder','vocab_size':1,'eos_id':0,'bos_id':0,'pad_id':0},'tokens':"
     "[0]," ZERO "'positions':[5]}]",
     "every row ended"},
    {GENERATE,
     "'config':{'architecture':'encoder-decoder','attention':'local','chunk_length':1,'chunks_"
     "before':0},'tokens':[1,2],'attention_mask':[1,0]",
     "no visible key"},
    {FORWARD, "'tokens':[1],'edits':[{'at':'embed','op':'copy','from_row':0}]", "onto itself"},
    {FORWARD, "'tokens':[1],'return':['attention'],'edits':[{'at':'layers.0.attn.z','op':'zero'}]",
     "comes after them all"},
    {FORWARD, "'config':{'layers':2},'tokens':[1],'return':['attention']," ZERO "'rows':[0]}]"},
    {FORWARD,
     "'model':'reformer','tokens':[1],'select':{'layers':[0]},'activations':['layers.*.attn."
     "buckets']",
     "gives nothing"},
};

TEST_EACH(what_is_not_applied_is_warned_of_once, COUNT_OF(REQUESTS)) {
    client_serve("reformer", NULL);
    const char *model =
        strstr(REQUESTS[row].fields, "'config'") || strstr(REQUESTS[row].fields, "'model'")
            ? ""
            : "'model':'tiny',";
    json_t *reply = client_post(REQUESTS[row].path, "{%s%s}", model, REQUESTS[row].fields);
    json_t *warnings = json_object_get(reply, "warnings");
    const char *expected = REQUESTS[row].warning;
    EXPECT(json_array_size(warnings) == (expected != NULL) &&
               (!expected || strstr(json_text(warnings), expected)),
           "%s", warnings ? json_text(warnings) : "no warning");
}

TEST(a_stream_warns_in_its_last_event) {
    Answer answer =
        client_send(GENERATE, "{\"config\":{\"architecture\":\"decoder\"},\"tokens\":[[1],[2]],"
                              "\"stream\":true,\"top_k\":1,"
                              "\"edits\":[{\"at\":\"embed\",\"op\":\"zero\",\"positions\":[-2]}]}");
    const char *warning = strstr(answer.body.data, "was not applied");
    ck_assert_ptr_nonnull(warning);
    ck_assert_str_eq(strstr(warning, "data: "), "data: [DONE]\n\n");
}

#define OVERFLOW                                                                             \
    "'tokens':[1,2],'edits':[{'at':'layers.0.attn.scores','op':'add','value':-3e38},{'at':'" \
    "layers.0.attn.scores','op':'scale','value':9}]}"

TEST(scores_that_an_edit_overflows_are_not_taken_for_hidden) {
    client_expect_error(FORWARD, "{" OVERFLOW, 422, NULL, "overflowed");
    client_expect_error(FORWARD, "{'config':{'attention':'lsh'}," OVERFLOW, 422, NULL,
                        "overflowed");
    client_expect_error(GENERATE, "{" DECODER OVERFLOW, 422, NULL, "overflowed");
}

/* The first token's scores, in a row with padding at its end. */
static Floats first_scores(const char *model, size_t n_tokens, size_t n_padding,
                           const char *edits) {
    json_t *reply = client_post(
        FORWARD,
        "{%s,'tokens':[1%.*s],'masks':{'lengths':[%zu],'causal':false},'edits':[%s],"
        "'activations':['layers.0.attn.scores'],'select':{'positions':[0],'heads':[0]}}",
        model, (int)(2 * (n_tokens + n_padding - 1)), ",2,3,4,5,6,7,8,9,1,2,3,4,5,6,7,8,9,1,2,3",
        n_tokens, edits);
    return json_floats(json_at(reply, "activations.layers.0.attn.scores"));
}

/* Past one chunk, a checkpoint depends on its padding, as it does in transformers. */
TEST_EACH(padding_shifts_no_lsh_score, 4) {
    client_serve("reformer-lsh", NULL);
    const char *model = row % 2 ? "'model':'reformer-lsh'"
                                : "'config':{'attention':'lsh','hashes':4,'chunk_length':4}";
    const char *edits = row / 2 ? "{'at':'layers.0.attn.scores','op':'scale','value':2}" : "";
    for (size_t n = 2; n <= (row % 2 ? 2 : 9); n++) {
        Floats alone = first_scores(model, n, 0, edits), padded = first_scores(model, n, 11, edits);
        for (size_t j = 1; j < n; j++)
            EXPECT(alone.values[j] == padded.values[j] ||
                       fabsf(alone.values[j] - padded.values[j]) < 1e-5F,
                   "key %zu of %zu: %g, and padded %g", j, n, (double)alone.values[j],
                   (double)padded.values[j]);
    }
}
