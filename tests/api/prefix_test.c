/* The prefix cache, which must change nothing in a reply but `cached_tokens`. */
#include <stdio.h>

#include "api/service.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

typedef struct {
    char text[400];
} Tokens;

/* `n` ids, of which the first `n_common` are the same for every `ending`. */
static Tokens tokens(size_t n, size_t n_common, size_t ending) {
    Tokens list;
    char *end = list.text;
    for (size_t i = 0; i < n; i++)
        end += sprintf(end, "%c%zu", i ? ',' : '[', 3 + (i * i + (i < n_common ? 0 : ending)) % 23);
    sprintf(end, "]");
    return list;
}

static Service *cache_in(const Service *service, size_t n_bytes) {
    ck_assert(service_cache_prefixes((Service *)service, n_bytes, &(Error){0}));
    return (Service *)service;
}

static json_t *generate(const char *prompt, const char *more) {
    return client_post("/v1/generate",
                       "{'tokens':%s,'max_new_tokens':4,'return':['logprobs','attention']%s}",
                       prompt, more);
}

static json_int_t count_cached(const json_t *reply) {
    return json_integer_value(json_at(reply, "usage.prompt_tokens_details.cached_tokens"));
}

typedef struct {
    Tokens prompt;
    const char *more;
    json_int_t n_cached;
} Step;

/* Sends them all without a cache, and then with one. Floats are written exactly. */
static void expect_hits(const Service *service, size_t n_bytes, const Step *steps, size_t n) {
    const char *cold[16];
    for (size_t i = 0; i < n; i++)
        cold[i] = json_text(json_at(generate(steps[i].prompt.text, steps[i].more), "results"));
    cache_in(service, n_bytes);
    for (size_t i = 0; i < n; i++) {
        const json_t *reply = generate(steps[i].prompt.text, steps[i].more);
        json_int_t n_expected = kernels.rounds_by_batch ? 0 : steps[i].n_cached;
        EXPECT(count_cached(reply) == n_expected, "step %zu found %lld tokens, not %lld", i,
               count_cached(reply), n_expected);
        EXPECT(strcmp(json_text(json_at(reply, "results")), cold[i]) == 0, "step %zu differs", i);
        ck_assert_uint_le(service_prefix_bytes(service), n_bytes);
    }
}

/* Learned and rotary positions, shared key heads, and windows that the prompts far outgrow. */
static const char *const DECODERS[] = {"gpt2",    "opt",          "llama-bf16", "gpt-neox",
                                       "gpt-neo", "gemma2",       "gemma3",     "mistral",
                                       "qwen3",   "phi3-longrope"};

TEST_EACH(a_hit_gives_the_bits_of_a_cold_start, COUNT_OF(DECODERS)) {
    Tokens rows;
    snprintf(rows.text, sizeof rows.text, "[%.150s,[5],%.200s]", tokens(20, 20, 0).text,
             tokens(58, 50, 4).text);
    const Step steps[] = {
        {tokens(56, 56, 0), "", 0},
        {tokens(56, 56, 0), "", 48},
        {tokens(48, 48, 0), "", 47}, /* the last token is read for its logits */
        {tokens(15, 15, 0), "", 0},
        {tokens(59, 20, 1), "", 16}, /* from keys that had left the first one's window */
        {tokens(59, 20, 1), "", 48}, /* and now from two requests */
        {tokens(40, 0, 2), "", 0},
        {tokens(56, 40, 3), ",'beams':3", 32},
        {rows, ",'temperature':1,'seed':7", 16 + 48},
    };
    expect_hits(client_serve(DECODERS[row], NULL), MIB, steps, COUNT_OF(steps));
}

TEST(what_does_not_follow_from_the_ids_neither_enters_nor_is_served) {
    const char *edit = ",'edits':[{'at':'layers.0.attn.k','op':'scale','value':2}]";
    char positions[sizeof(Tokens) + 20];
    snprintf(positions, sizeof positions, ",'position_ids':%s", tokens(40, 40, 0).text);
    Tokens prompt = tokens(40, 40, 0);
    const Step steps[] = {{prompt, edit, 0}, {prompt, positions, 0}, {prompt, "", 0},
                          {prompt, edit, 0}, {prompt, positions, 0}, {prompt, "", 32}};
    expect_hits(client_serve("llama", NULL), MIB, steps, COUNT_OF(steps));
}

TEST(models_keep_their_prompts_apart) {
    const Service *service = client_serve("llama", NULL);
    ck_assert(service_load((Service *)service, "b", FIXTURE_MODELS "mistral", &(Error){0}));
    const char *config = ",'config':{'architecture':'decoder','vocab_size':30}";
    Tokens prompt = tokens(40, 40, 0);
    const Step steps[] = {{prompt, "", 0},     {prompt, ",'model':'b'", 0},
                          {prompt, config, 0}, {prompt, config, 0},
                          {prompt, "", 32},    {prompt, ",'model':'b'", 32}};
    expect_hits(service, MIB, steps, COUNT_OF(steps));
}

TEST(dynamic_frequencies_serve_only_a_prompt_of_their_length) {
    const Step steps[] = {
        {tokens(40, 40, 0), "", 0}, {tokens(41, 41, 0), "", 0}, {tokens(40, 20, 1), "", 16}};
    expect_hits(client_serve("mistral-dynamic", NULL), MIB, steps, COUNT_OF(steps));
}

TEST(long_frequencies_are_kept_apart_from_short_ones) {
    const Service *service = client_serve("phi3-longrope", NULL);
    Rotary *rotary = (Rotary *)&service->models->model->arch.positions.rotaries[ROTARY_GLOBAL];
    rotary->original_length = 34;
    const Step steps[] = {
        {tokens(34, 34, 0), "", 0}, /* whose second pass reads it again, with the long ones */
        {tokens(35, 35, 0), "", 0},
        {tokens(20, 20, 0), "", 16},
        {tokens(50, 50, 0), "", 32}};
    expect_hits(service, MIB, steps, COUNT_OF(steps));
}

static size_t measure_block(void) {
    const Service *service = cache_in(client_serve("llama", NULL), MIB);
    generate(tokens(16, 16, 0).text, "");
    return service_prefix_bytes(service);
}

TEST(a_full_cache_drops_the_end_of_the_prompt_used_longest_ago) {
    size_t n_bytes = 4 * measure_block();
    Tokens a = tokens(33, 0, 1), b = tokens(33, 0, 2), c = tokens(17, 0, 3);
    const Step steps[] = {{a, "", 0}, {b, "", 0},  {a, "", 32},
                          {c, "", 0}, {a, "", 32}, {b, "", 16}};
    expect_hits(client_serve("llama", NULL), n_bytes, steps, COUNT_OF(steps));
}

TEST(a_prompt_larger_than_the_cache_keeps_its_start) {
    size_t n_bytes = 2 * measure_block();
    const Step steps[] = {{tokens(56, 56, 0), "", 0}, {tokens(56, 56, 0), "", 32}};
    expect_hits(client_serve("llama", NULL), n_bytes, steps, COUNT_OF(steps));
}

TEST(entries_give_way_before_anyone_is_refused) {
    static Budget budget = {.limit = 4 * MIB, .is_shared = true};
    size_t block = measure_block();
    Service *service = (Service *)client_serve("llama", NULL);
    service->budget = &budget;
    cache_in(service, MIB);
    generate(tokens(56, 56, 0).text, "");
    ck_assert_uint_eq(budget.used, 3 * block);

    ck_assert(!budget_take(&budget, budget.limit + 1, &(Error){0})); /* nothing would help */
    ck_assert_uint_eq(service_prefix_bytes(service), 3 * block);
    ck_assert(budget_take(&budget, budget.limit - block, &(Error){0}));
    ck_assert_uint_eq(service_prefix_bytes(service), block);
    ck_assert(budget_take(&budget, block, &(Error){0}));
    ck_assert_uint_eq(service_prefix_bytes(service), 0);
}

TEST(kernels_that_round_by_the_batch_share_no_prefix) {
    ck_assert(kernels_select("openblas", &(Error){0}));
    const Service *service = cache_in(client_serve("llama", NULL), MIB);
    generate(tokens(40, 40, 0).text, "");
    ck_assert_int_eq(count_cached(generate(tokens(40, 40, 0).text, "")), 0);
    ck_assert_uint_eq(service_prefix_bytes(service), 0);
}

TEST(usage_counts_all_rows_and_ends_a_stream) {
    client_serve("llama", NULL);
    const char *usage = "{\"prompt_tokens\":5,\"completion_tokens\":4,\"total_tokens\":9,"
                        "\"prompt_tokens_details\":{\"cached_tokens\":0}}";
    const json_t *whole =
        client_post("/v1/generate", "{'tokens':[[3,4,5],[6,7]],'max_new_tokens':2}");
    ck_assert_str_eq(json_text(json_at(whole, "usage")), usage);
    Answer stream = client_send(
        "/v1/generate", "{\"tokens\":[[3,4,5],[6,7]],\"max_new_tokens\":2,\"stream\":true}");
    const char *found = strstr(stream.body.data, "\"usage\"");
    ck_assert(found && text_starts_with(found + strlen("\"usage\":"), usage));
    ck_assert_str_eq(strstr(found, "data: "), "data: [DONE]\n\n");
}
