/* What must hold of any model on any input. Each row of a test draws its own, from its number. */
#include <stdio.h>

#include "core/base/random.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

enum { N_SEEDS = 18, VOCABULARY = 29, LONGEST = 110 }; /* longer than one tile of queries */

typedef struct {
    Random random;
    char config[320];
    size_t length;
    int ids[LONGEST];
} Draw;

static size_t below(Draw *draw, size_t n) {
    return random_bits(&draw->random) % n;
}

static Draw draw_case(int seed, const char *architecture) {
    static const char *const activations[] = {"relu", "gelu", "gelu_tanh"};
    static const char *const positions[] = {"sinusoidal", "learned", "none"};
    Draw draw;
    random_seed(&draw.random, (uint32_t)seed);
    size_t n_heads = 1 + below(&draw, 3), d_head = 3 + below(&draw, 9), d_ff = 1 + below(&draw, 40);
    snprintf(draw.config, sizeof draw.config,
             "'config':{'architecture':'%s','vocab_size':%d,'d_model':%zu,'heads':%zu,'d_ff':%zu,"
             "'layers':2,'norm':'%s','activation':'%s','positions':'%s','seed':%d}",
             architecture, VOCABULARY, n_heads * d_head, n_heads, d_ff, seed % 2 ? "pre" : "post",
             activations[seed % 3], positions[seed / 3 % 3], seed);
    draw.length = seed % 6 == 0 ? LONGEST : 2 + below(&draw, 20);
    for (size_t i = 0; i < LONGEST; i++)
        draw.ids[i] = (int)below(&draw, VOCABULARY);
    return draw;
}

typedef struct {
    char text[4 * LONGEST];
} ListText;

static ListText list(const int *items, size_t n) {
    ListText out = {""};
    for (size_t i = 0, at = 0; i < n; i++)
        at += (size_t)sprintf(out.text + at, i ? ",%d" : "%d", items[i]);
    return out;
}

static void expect_rows(const json_t *found, size_t first, const json_t *expected, size_t n,
                        double tolerance) {
    for (size_t i = 0; i < n; i++)
        expect_same_floats(json_array_get(found, first + i), json_array_get(expected, i),
                           tolerance);
}

TEST_EACH(rows_sum_to_one_and_blocked_weights_are_zero, N_SEEDS) {
    Draw draw = draw_case(row, "encoder");
    size_t n = draw.length, window = 1 + below(&draw, n), length = 1 + below(&draw, n);
    int blocked[LONGEST] = {0};
    for (size_t j = 0; j < n; j++)
        blocked[j] = below(&draw, 4) == 0;
    bool is_causal = below(&draw, 2);
    json_t *reply = client_post(
        "/v1/forward",
        "{%s,'tokens':[%s],'masks':{'causal':%s,'window':%zu,'lengths':[%zu],'blocked':[%s]}}",
        draw.config, list(draw.ids, n).text, is_causal ? "true" : "false", window, length,
        list(blocked, n).text);
    Floats weights = json_floats(json_at(reply, "attention"));
    bool is_any_blind = false;
    for (size_t line = 0; line < weights.count / n; line++) {
        size_t i = line % n, n_visible = 0;
        double sum = 0;
        for (size_t j = 0; j < n; j++) {
            bool is_visible = !(is_causal && j > i) && (i > j ? i - j : j - i) < window &&
                              j < length && !blocked[j];
            float weight = weights.values[line * n + j];
            EXPECT(is_visible ? weight > 0 : weight == 0, "query %zu has %g on key %zu", i,
                   (double)weight, j);
            n_visible += is_visible;
            sum += weight;
        }
        EXPECT_NEAR(sum, n_visible > 0, 1e-5);
        is_any_blind |= n_visible == 0;
    }
    ck_assert(is_any_blind == (json_object_get(reply, "warnings") != NULL));
}

TEST_EACH(later_tokens_change_nothing, N_SEEDS) {
    Draw draw = draw_case(row, "decoder");
    const char *request = "{%s,'tokens':[%s],'return':['logits']}";
    json_t *before =
        client_post("/v1/forward", request, draw.config, list(draw.ids, draw.length).text);
    size_t n_kept = 1 + below(&draw, draw.length - 1);
    for (size_t i = n_kept; i < draw.length; i++)
        draw.ids[i] = (draw.ids[i] + 1) % VOCABULARY;
    json_t *after =
        client_post("/v1/forward", request, draw.config, list(draw.ids, draw.length).text);
    expect_rows(json_at(after, "logits.0"), 0, json_at(before, "logits.0"), n_kept, 0);
    ck_assert(!json_equal(json_at(after, "logits"), json_at(before, "logits")));
}

TEST_EACH(padding_on_the_right_changes_nothing, N_SEEDS) {
    Draw draw = draw_case(row, row % 2 ? "encoder" : "encoder-decoder");
    const char *target = row % 2 ? "" : ",'target_tokens':[1,2,3]";
    size_t n_real = 1 + below(&draw, draw.length - 1);
    const char *request =
        "{%s,'tokens':[%s],'masks':{'lengths':[%zu]},'return':['output','pooled']%s}";
    json_t *alone = client_post("/v1/forward", request, draw.config, list(draw.ids, n_real).text,
                                n_real, target);
    json_t *padded = client_post("/v1/forward", request, draw.config,
                                 list(draw.ids, draw.length).text, n_real, target);
    expect_rows(json_at(padded, "output.0"), 0, json_at(alone, "output.0"), row % 2 ? n_real : 3,
                1e-5);
    expect_same_floats(json_at(padded, "pooled"), json_at(alone, "pooled"), 1e-5);
}

TEST_EACH(padding_on_the_left_changes_nothing_in_a_decoder, N_SEEDS) {
    Draw draw = draw_case(row, "decoder");
    size_t n = draw.length + 1 < LONGEST ? draw.length + 1 : LONGEST,
           n_padded = 1 + below(&draw, n - 2);
    int mask[LONGEST];
    for (size_t i = 0; i < n; i++)
        mask[i] = i >= n_padded;
    const char *request = "{%s,'tokens':[%s],'attention_mask':[%s],'return':['output','loss']}";
    json_t *padded = client_post("/v1/forward", request, draw.config, list(draw.ids, n).text,
                                 list(mask, n).text);
    json_t *alone = client_post("/v1/forward", request, draw.config,
                                list(draw.ids + n_padded, n - n_padded).text,
                                list(mask + n_padded, n - n_padded).text);
    expect_rows(json_at(padded, "output.0"), n_padded, json_at(alone, "output.0"), n - n_padded,
                1e-5);
    expect_same_floats(json_at(padded, "loss"), json_at(alone, "loss"), 1e-5);
}

TEST_EACH(a_batch_equals_its_rows_and_is_zero_past_their_ends, N_SEEDS) {
    Draw draw = draw_case(row, row % 2 ? "encoder" : "decoder");
    size_t n_short = 1 + below(&draw, draw.length - 1);
    ListText rows[] = {list(draw.ids + 1, n_short), list(draw.ids, draw.length)};
    json_t *batch = client_post("/v1/forward", "{%s,'tokens':[[%s],[%s]]}", draw.config,
                                rows[0].text, rows[1].text);
    json_t *first = client_post("/v1/forward", "{%s,'tokens':[%s]}", draw.config, rows[0].text);
    json_t *second = client_post("/v1/forward", "{%s,'tokens':[%s]}", draw.config, rows[1].text);
    expect_rows(json_at(batch, "output.0"), 0, json_at(first, "output.0"), n_short, 1e-5);
    expect_same_floats(json_at(batch, "output.1"), json_at(second, "output.0"), 1e-5);
    expect_same_floats(json_at(batch, "attention.1.1"), json_at(second, "attention.1.0"), 1e-6);
    Floats padded = json_floats(json_at(batch, "attention.1.0.0")),
           own = json_floats(json_at(first, "attention.1.0.0"));
    for (size_t at = 0; at < padded.count; at++) {
        size_t i = at / draw.length, j = at % draw.length;
        bool is_inside = i < n_short && j < n_short;
        EXPECT_NEAR(padded.values[at], is_inside ? own.values[i * n_short + j] : 0,
                    is_inside ? 1e-6 : 0);
    }
}

TEST_EACH(asking_for_more_changes_no_result, N_SEEDS) {
    static const char *const names[] = {"output",      "attention", "hidden_states", "logits",
                                        "predictions", "loss",      "pooled",        "rollout"};
    Draw draw = draw_case(row, "decoder");
    ListText ids = list(draw.ids, size_min(draw.length, 40));
    json_t *all = client_post("/v1/forward",
                              "{%s,'tokens':[%s],'activations':['*','*.*.*','*.*.*.*'],'return':['"
                              "output','attention','hidden_states',"
                              "'logits','predictions','loss','logprobs','pooled','trace','head_"
                              "stats','rollout','logit_lens']}",
                              draw.config, ids.text);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *one = client_post("/v1/forward", "{%s,'tokens':[%s],'return':['%s']}", draw.config,
                                  ids.text, names[i]);
        EXPECT(json_equal(json_at(one, names[i]), json_at(all, names[i])), "%s changed", names[i]);
    }
}

/* One query on one key returns its value as it is, so this is a round trip through the server. */
TEST_EACH(every_float_reads_back_the_same, N_SEEDS) {
    enum { N = 3500 };
    static float sent[N];
    static char text[N * 18];
    Random random;
    random_seed(&random, (uint32_t)row);
    for (size_t i = 0, at = 0; i < N; i++) {
        do {
            uint32_t bits = random_bits(&random);
            memcpy(&sent[i], &bits, sizeof bits);
        } while (!isfinite(sent[i]));
        at += (size_t)sprintf(text + at, i ? ",%.9g" : "%.9g", (double)sent[i]);
    }
    Floats back = json_floats(
        json_at(client_post("/v1/attention", "{'q':[[0]],'k':[[0]],'v':[[%s]]}", text), "output"));
    ck_assert_uint_eq(back.count, N);
    for (size_t i = 0; i < N; i++)
        EXPECT(back.values[i] == sent[i], "%a came back as %a", (double)sent[i],
               (double)back.values[i]);
}

/* Two heads of 8,000 x 8,000 weights would take 512 MB. */
TEST(memory_grows_with_the_length_not_its_square) {
    enum { N = 8000 };
    static char ids[2 * N];
    for (size_t i = 0; i < N; i++)
        sprintf(ids + 2 * i, i + 1 < N ? "7," : "7");
    Limits limits = LIMITS_DEFAULT;
    limits.max_memory = 24 * MIB;
    client_serve(NULL, &limits);
    json_t *reply = client_post("/v1/forward",
                                "{'tokens':[%s],'masks':{'causal':true},'return':['pooled']}", ids);
    ck_assert_uint_eq(json_floats(json_at(reply, "pooled")).count, 8);
}
