/* POST /v1/embeddings, against `pooled`, which the fixtures check against sentence-transformers. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define EMBEDDINGS "/v1/embeddings"

static const struct {
    const char *model, *field, *input;
} INPUTS[] = {
    {"sentence-mean", "text", "'the cat sat'"},
    {"sentence-cls", "text", "['the cat sat on the mat','a']"},
    {"sentence-max", "tokens", "[2,7,9,3]"},
    {"gpt2", "tokens", "[[2,7,9,3],[5]]"},
    {"t5", "tokens", "[[2,7,9,3],[5]]"},
};

TEST_EACH(each_form_of_input_gives_the_pooled_vectors, COUNT_OF(INPUTS)) {
    client_serve(INPUTS[row].model, NULL);
    json_t *pass = client_post("/v1/forward", "{'%s':%s,'return':['pooled']}", INPUTS[row].field,
                               INPUTS[row].input);
    json_t *reply = client_post(EMBEDDINGS, "{'input':%s,'user':'u'}", INPUTS[row].input), *vector;
    size_t b;
    ck_assert_uint_eq(json_array_size(json_at(reply, "data")),
                      json_array_size(json_at(pass, "pooled")));
    json_array_foreach (json_at(pass, "pooled"), b, vector) {
        json_t *item = json_array_get(json_at(reply, "data"), b);
        ck_assert_int_eq(json_integer_value(json_at(item, "index")), (json_int_t)b);
        expect_same_floats(json_at(item, "embedding"), vector, 0);
    }
    ck_assert_int_eq(json_integer_value(json_at(reply, "usage.total_tokens")),
                     (json_int_t)json_floats(json_at(pass, "tokens")).count);
}

TEST(base64_is_a_bare_string_of_the_same_floats) {
    json_t *pass =
        client_post("/v1/forward", "{'tokens':[1,2],'return':['pooled'],'encoding':'base64'}");
    json_t *reply = client_post(EMBEDDINGS, "{'input':[1,2],'encoding_format':'base64'}");
    ck_assert(json_equal(json_at(reply, "data.0.embedding"), json_at(pass, "pooled.data")));
}

static Floats embedding_with(const char *fields) {
    return json_floats(
        json_at(client_post(EMBEDDINGS, "{'input':'the cat',%s}", fields), "data.0.embedding"));
}

TEST(fewer_dimensions_are_the_first_ones_normalised_again) {
    client_serve("sentence-mean", NULL);
    Floats all = embedding_with("'dimensions':null"), two = embedding_with("'dimensions':2");
    ck_assert_uint_eq(two.count, 2);
    for (size_t i = 0; i < 2; i++)
        EXPECT_NEAR(two.values[i], all.values[i] / hypotf(all.values[0], all.values[1]), 1e-6);
}

#define TEN "a a a a a a a a a a "
#define LONG_INPUT "'input':'" TEN TEN TEN TEN TEN TEN TEN "'"

TEST(text_past_the_limit_is_cut_only_if_asked) {
    client_serve("sentence-mean", NULL);
    client_expect_error(EMBEDDINGS, "{" LONG_INPUT "}", 422, "input", "\"truncate\": true");
    json_t *reply = client_post(EMBEDDINGS, "{" LONG_INPUT ",'truncate':true}");
    ck_assert_int_eq(json_integer_value(json_at(reply, "truncated.0")) +
                         json_integer_value(json_at(reply, "usage.prompt_tokens")),
                     72);
}

TEST(an_empty_list_has_the_code_that_it_has_elsewhere) {
    json_t *reply = client_send(EMBEDDINGS, "{\"input\":[]}").json;
    ck_assert_str_eq(json_string_value(json_at(reply, "error.code")), "empty_input");
}

static const struct {
    const char *body;
    int status;
    const char *param, *words;
} MISTAKES[] = {
    {"{}", 422, "input", "required"},
    {"{'input':[]}", 422, "input", "a list of token ids"},
    {"{'input':3}", 422, "input", "a list of token ids"},
    {"{'input':['a',3]}", 422, "input[1]", "a string"},
    {"{'input':[[1],[99999]]}", 422, "input[1][0]", "vocabulary"},
    {"{'input':'a','dimensions':999}", 422, "dimensions", "Use 1 to"},
    {"{'input':'a','encoding_format':'hex'}", 422, "encoding_format", "base64"},
    {"{'input':'a','model':'tiny'}", 422, "input", "tokenizer"},
    {"{'input':'a','model':'text-embedding-3-small'}", 404, "model", "sentence-mean"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve("sentence-mean", NULL);
    client_expect_error(EMBEDDINGS, MISTAKES[row].body, MISTAKES[row].status, MISTAKES[row].param,
                        MISTAKES[row].words);
}

/* `{'input':[...]}` with rows of one to three ids, which repeat every 7 rows. */
static const char *many_inputs(size_t n_rows) {
    static char body[32 * 1024];
    char *end = stpcpy(body, "{'input':[");
    for (size_t b = 0; b < n_rows; b++)
        end += sprintf(end, "[%.*s%zu],", (int)(b % 7 % 3 * 2), "4,5,", b % 7);
    stpcpy(end - 1, "]}");
    return body;
}

TEST_EACH(as_many_inputs_as_openai_takes_run_in_batches, 2) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_batch = row ? 10 : limits.max_batch;
    client_serve("sentence-mean", &limits);
    json_t *few = json_at(client_post(EMBEDDINGS, "%s", many_inputs(7)), "data");
    json_t *all = json_at(client_post(EMBEDDINGS, "%s", many_inputs(2048)), "data");
    ck_assert_uint_eq(json_array_size(all), 2048);
    for (size_t b = 0; b < 2048; b++)
        expect_same_floats(json_at(json_array_get(all, b), "embedding"),
                           json_at(json_array_get(few, b % 7), "embedding"), 1e-6);
    client_expect_error(EMBEDDINGS, many_inputs(2049), 413, "input", "the limit is 2048");
}
