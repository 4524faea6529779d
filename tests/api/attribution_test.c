/* `attribution` against PyTorch's autograd, against the logits it explains, and when misused. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define WANT "'return':['attribution']"
#define INTEGRATED "'method':'integrated_gradients'"

static double number_at(const json_t *reply, const char *path) {
    return json_number_value(json_at(reply, path));
}

static double sum_of(const json_t *list) {
    Floats floats = json_floats(list);
    double sum = 0;
    for (size_t i = 0; i < floats.count; i++)
        sum += floats.values[i];
    return sum;
}

static const char *first_warning(const json_t *reply) {
    return json_string_value(json_at(reply, "warnings.0"));
}

TEST(every_family_and_head_matches_autograd) {
    client_run_cases_of_models("tests/fixtures/attribution/*.json");
}

/* Each has two rows of three tokens, and what differs between the rows must follow its row. */
static const char *const SETTINGS[] = {
    "'config':{'layers':2},'masks':{'blocked':[[[0,1,0]],[[0,0,1]]]}",
    "'config':{'architecture':'decoder','norm':'pre','scale_embeddings':true},"
    "'masks':{'bias':[[[0,1,-2]],[[3,0,0]]]}",
    "'config':{'architecture':'encoder-decoder'},'target_tokens':[[1,2],[3,4]],"
    "'cross_masks':{'padding':[[0,0,1],[1,0,0]],'bias':[[[2,0,0]],[[0,0,-1]]]}",
    "'config':{'positions':'learned','activation':'gelu'},'position_ids':[[5,1,9],[0,2,2]],"
    "'edits':[{'at':'layers.0.attn.v','op':'scale','value':3,'rows':[1]}]",
    "'config':{'architecture':'decoder','positions':'xl','segment_length':1,'memory_length':2},"
    "'memory':{'states':[[[[1,2,3,4,-1,0,2,1]],[[0,-2,1,1,3,0,-1,2]]]],'positions':[5,8]}",
    "'config':{'layers':3,'reversible':true,'attention':'local','chunk_length':1}",
    "'config':{'layers':2,'reversible':true},'edits':[{'at':'layers.1.ffn.out','op':'zero'}]",
};

#define ZEROS "[0,0,0,0,0,0,0,0]"
#define ZERO_ROW "[" ZEROS "," ZEROS "," ZEROS "]"
#define ONE_LOGIT "'return':['logits'],'logit_ids':[7]"

TEST_EACH(integrated_gradients_sum_to_the_change_in_the_logit, COUNT_OF(SETTINGS)) {
    const char *tokens = "'tokens':[[1,2,3],[6,5,4]]";
    json_t *real = client_post("/v1/forward", "{%s,%s," ONE_LOGIT "}", SETTINGS[row], tokens);
    json_t *zero =
        client_post("/v1/forward", "{%s,'embeddings':[" ZERO_ROW "," ZERO_ROW "]," ONE_LOGIT "}",
                    SETTINGS[row]);
    json_t *reply = client_post("/v1/forward",
                                "{%s,%s," WANT ",'attribute':{" INTEGRATED
                                ",'position':1,'id':7,'tolerance':0.001}}",
                                SETTINGS[row], tokens);
    for (size_t b = 0; b < 2; b++) {
        const json_t *said = json_array_get(json_at(reply, "attributed"), b);
        double logit = number_at(json_array_get(json_at(real, "logits"), b), "1.0");
        double baseline = number_at(json_array_get(json_at(zero, "logits"), b), "1.0");
        double sum = sum_of(json_array_get(json_at(reply, "attribution"), b));
        EXPECT_NEAR(number_at(said, "logit"), logit, 1e-5);
        EXPECT_NEAR(number_at(said, "baseline_logit"), baseline, 1e-5);
        EXPECT_NEAR(sum, logit - baseline, 0.001 * fmax(fabs(logit - baseline), 0.1));
        EXPECT_NEAR(number_at(said, "gap"), sum - (logit - baseline), 1e-5);
    }
    ck_assert_ptr_null(json_object_get(reply, "warnings"));
}

TEST(vectors_sent_as_embeddings_are_explained_like_their_ids) {
    json_t *by_ids = client_post("/v1/forward", "{'tokens':[[1,2,3],[4,5,6]]," WANT
                                                ",'activations':['embed'],'attribute':{'id':2}}");
    const char *vectors = json_text(json_at(by_ids, "activations.embed"));
    json_t *by_vectors =
        client_post("/v1/forward", "{'embeddings':%s," WANT ",'attribute':{'id':2}}", vectors);
    expect_same_floats(json_at(by_vectors, "attribution"), json_at(by_ids, "attribution"), 0);
}

TEST(asking_for_attribution_changes_no_other_result) {
    const char *request = "'text':['The cat sat','A dog'],'target_text':['it ran','on the mat'],"
                          "'activations':['layers.1.*'],'return':['output','cross_attention',"
                          "'head_stats','rollout','logit_lens','loss','pooled'";
    client_serve("t5", NULL);
    json_t *plain = client_post("/v1/forward", "{%s]}", request);
    json_t *both = client_post(
        "/v1/forward", "{%s,'attribution'],'attribute':{" INTEGRATED ",'baseline_id':0}}", request);
    json_object_del(both, "attribution");
    json_object_del(both, "attributed");
    json_object_del(json_at(both, "shapes"), "attribution");
    ck_assert(json_equal(plain, both));
}

/* More logits than a reply writes at once, and each belongs in the file's header. */
TEST(a_safetensors_reply_names_the_logit_of_every_row_of_a_large_batch) {
    enum { N_ROWS = 2100 };
    static char rows[4 * N_ROWS + 1], body[sizeof rows + 128];
    for (size_t b = 0; b < N_ROWS; b++)
        memcpy(rows + 4 * b, ",[1]", sizeof ",[1]");
    Limits limits = LIMITS_DEFAULT;
    limits.max_batch = N_ROWS;
    client_serve(NULL, &limits);
    json_t *plain = client_post("/v1/forward", "{" WANT ",'tokens':[%s]}", rows + 1);
    sprintf(body, "{\"return\":[\"attribution\"],\"encoding\":\"safetensors\",\"tokens\":[%s]}",
            rows + 1);
    const char *header_text = client_send("/v1/forward", body).body.data + sizeof(uint64_t);
    json_t *header = json_loads(header_text, JSON_DISABLE_EOF_CHECK, NULL);
    json_t *fields = json_loads(json_string_value(json_at(header, "__metadata__.json")), 0, NULL);
    ck_assert(json_equal(json_at(fields, "attributed"), json_at(plain, "attributed")));
    json_decref(fields);
    json_decref(header);
}

TEST(later_tokens_and_padding_get_exactly_nothing) {
    client_serve("gpt2", NULL);
    Floats shares = json_floats(
        json_at(client_post("/v1/forward", "{'tokens':[9,10,11,12],'attention_mask':[0,1,1,1]," WANT
                                           ",'attribute':{" INTEGRATED ",'position':2}}"),
                "attribution"));
    ck_assert(shares.values[0] == 0 && shares.values[1] != 0);
    ck_assert(shares.values[2] != 0 && shares.values[3] == 0);
}

TEST(the_reply_names_the_predicted_class_and_no_position) {
    client_serve("bert-sequence", NULL);
    json_t *reply = client_post(
        "/v1/forward",
        "{'tokens':[9,10],'return':['attribution','predictions'],'attribute':{'position':0}}");
    ck_assert(
        json_equal(json_at(reply, "attributed.0.label"), json_at(reply, "predictions.0.0.label")));
    ck_assert_ptr_null(json_object_get(json_at(reply, "attributed.0"), "position"));
    EXPECT_CONTAINS(first_warning(reply), "`attribute.position` has no effect");
}

TEST(an_integral_that_misses_its_tolerance_says_so) {
    client_serve("llama", NULL);
    json_t *reply = client_post("/v1/forward", "{'tokens':[9,10,11]," WANT
                                               ",'attribute':{" INTEGRATED ",'steps':21}}");
    ck_assert(json_is_false(json_at(reply, "attributed.0.settled")));
    ck_assert_int_eq(json_integer_value(json_at(reply, "attributed.0.steps")), 18);
    EXPECT_CONTAINS(first_warning(reply), "did not settle within 1% in row 0");
    EXPECT_CONTAINS(first_warning(reply), "Raise `attribute.steps`");
}

TEST(a_token_that_changes_its_bucket_is_a_jump) {
    json_t *reply = client_post(
        "/v1/forward", "{'config':{'architecture':'decoder','attention':'lsh','layers':2,"
                       "'chunk_length':2,'buckets':8},'tokens':[1,2,3,4,5,6,7,8,9,1,3,5]," WANT
                       ",'attribute':{" INTEGRATED ",'tolerance':0.001,'steps':4096}}");
    EXPECT_CONTAINS(first_warning(reply), "between LSH buckets");
}

static const struct {
    const char *request, *words;
} WARNINGS[] = {
    {"'attribute':{'id':1}", "without `attribution` in `return`"},
    {WANT, "give `attribute.position`"},
    {WANT ",'attribute':{'position':0,'steps':50}", "`attribute.steps` has no effect"},
    {WANT ",'attribute':{'position':0,'baseline_id':1}", "`attribute.baseline_id` has no effect"},
};

TEST_EACH(what_is_idle_or_guessed_is_warned_of, COUNT_OF(WARNINGS)) {
    json_t *reply = client_post("/v1/forward", "{'tokens':[1,2],%s}", WARNINGS[row].request);
    EXPECT_CONTAINS(first_warning(reply), WARNINGS[row].words);
}

static const struct {
    const char *model, *request, *param, *words;
} MISTAKES[] = {
    {"bert-bare", "'tokens':[1]", "return", "has no head"},
    {NULL, "'tokens':[[1,2,3],[1]],'attribute':{'position':1}", "attribute.position", "row 1"},
    {NULL, "'tokens':[1,2],'attribute':{'position':-3}", "attribute.position", "only 2 positions"},
    {NULL, "'tokens':[1,2],'masks':{'padding':[1,1]}", "attribute.position", "only 0 positions"},
    {"t5", "'tokens':[1,2],'attribute':{'position':1}", "attribute.position", "`target_text`"},
    {NULL, "'tokens':[1],'attribute':{'id':10}", "attribute.id", "from 0 to 9"},
    {"bert-qa", "'tokens':[1],'attribute':{'id':2}", "attribute.id", "from 0 to 1"},
    {NULL, "'tokens':[1],'attribute':{" INTEGRATED ",'baseline_id':10}", "attribute.baseline_id",
     "from 0 to 9"},
    {NULL, "'tokens':[1],'attribute':{'method':'integrated_gradient'}", "attribute.method",
     "integrated_gradients"},
    {NULL, "'tokens':[1],'attribute':{'steps':5}", "attribute.steps", "18"},
    {"bart-sequence", "'tokens':[9,10]", "tokens", "end token"},
    {NULL,
     "'config':{'positions':'none','norm':'pre','norm_eps':0},'tokens':[1],"
     "'attribute':{" INTEGRATED "}",
     NULL, "eps above 0"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    char body[256];
    snprintf(body, sizeof body, "{" WANT ",%s}", MISTAKES[row].request);
    client_serve(MISTAKES[row].model, NULL);
    client_expect_error("/v1/forward", body, 422, MISTAKES[row].param, MISTAKES[row].words);
}

/* A deep model's tape is far larger than its plain pass. */
static const char *deep_request(const char *rest) {
    static char body[1024];
    int size = sprintf(body, "{'config':{'layers':100,'d_model':16,'d_ff':64},%s,'tokens':[", rest);
    for (int i = 0; i < 100; i++)
        size += sprintf(body + size, "%d,", i % 10);
    memcpy(body + size - 1, "]}", 3);
    return body;
}

TEST(a_tape_that_cannot_fit_is_refused_before_any_work) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_memory = 8 * MIB;
    client_serve(NULL, &limits);
    client_post("/v1/forward", "%s", deep_request("'return':['logits']"));
    /* 100 tokens keep 256 floats in each of 100 layers. Work would have stopped short of that. */
    client_expect_error("/v1/forward", deep_request(WANT), 413, NULL, "needs at least 9.9 MiB");
}

TEST(steps_share_no_pass_when_memory_is_short) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_memory = 24 * MIB; /* room for one step's tape, and not for three */
    client_serve(NULL, &limits);
    client_post("/v1/forward", "%s", deep_request(WANT ",'attribute':{" INTEGRATED ",'steps':18}"));
}
