/* Requests that run at once, and share passes and prefixes, get the bytes that they get alone. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/service.h"
#include "core/base/random.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define LONG "3,4,5,6,7,8,9,3,4,5,6,7,8,9,3,4,5,6,7,8,9,3,4,5,6,7,8,9,3,4,5,6,7,8"
#define GENERATE(fields) \
    { "/v1/generate", "{'max_new_tokens':6," fields "}" }
#define FORWARD(fields) \
    { "/v1/forward", "{" fields "}" }

/* Whatever a model cannot do, such as generating with BERT, fails alike in company. */
static const struct {
    const char *path, *body;
} REQUESTS[] = {
    GENERATE("'tokens':[3,4,5],'return':['logprobs']"),
    GENERATE("'tokens':[[6],[7,8,9,10]],'return':['attention'],'temperature':1,'seed':1"),
    GENERATE("'tokens':[9,8],'beams':3,'return':['logprobs']"),
    GENERATE("'tokens':[5,5,6],'stream':true,'return':['attention','logprobs']"),
    GENERATE("'tokens':[" LONG "],'return':['logprobs']"),
    GENERATE("'tokens':[" LONG ",9,9,4],'return':['logprobs'],'stream':true"),
    GENERATE("'tokens':[3,4,5],'return':['logprobs'],"
             "'edits':[{'at':'%slayers.*.attn.pattern','op':'scale','value':0.5}]"),
    GENERATE("'tokens':[3,4,5],'edits':[{'at':'%slayers.0.attn.k','op':'scale','value':3e38}]"),
    FORWARD("'tokens':[[3,4,5,6],[7,8]],'return':['pooled','attention']"),
    FORWARD("'tokens':[3,4,5,6],'return':['attention'],'select':{'layers':[0]}"),
    FORWARD("'tokens':[3,4,5],'return':['logit_lens','logits']"),
    FORWARD("'tokens':[3,4,5],'return':['pooled'],'activations':['%slayers.0.ffn.pre']"),
    {"/v1/embeddings", "{'input':[[3,4],[5,6,7]]}"},
};

enum { N_REQUESTS = COUNT_OF(REQUESTS), N_CLIENTS = 6, N_ROUNDS = 12 };

static const Service *service;
static char *alone[N_REQUESTS];
static pthread_barrier_t start;

static bool has_left(void *n_asked) {
    return ++*(int *)n_asked > 2;
}

/* The reply's text, with no count of cached tokens. */
static char *ask(size_t index, bool leaves) {
    char body[400], buffer[4096], *text = NULL;
    bool has_source = service->models->model->arch.kind == ARCH_ENCODER_DECODER;
    snprintf(body, sizeof body, REQUESTS[index].body, has_source ? "encoder." : "");
    for (char *c = body; (c = strchr(c, '\''));)
        *c = '"';
    Request request = {"POST", REQUESTS[index].path, text_of(body),
                       .is_abandoned = leaves ? has_left : NULL, .context = &(int){0}};
    Reply *reply = api_handle(service, &request);
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (ssize_t n; (n = reply_read(reply, buffer, sizeof buffer)) > 0;)
        fwrite(buffer, 1, (size_t)n, out);
    fclose(out);
    reply_free(reply);
    char *count = strstr(text, "\"cached_tokens\":");
    if (count)
        memmove(count, strchr(count, '}'), strlen(strchr(count, '}')) + 1);
    return text;
}

static void *be_client(void *seed) {
    Random random;
    random_seed(&random, *(uint32_t *)seed);
    pthread_barrier_wait(&start);
    for (size_t i = 0; i < N_ROUNDS; i++) {
        usleep(random_bits(&random) % 300);
        size_t index = random_bits(&random) % N_REQUESTS;
        bool leaves = random_bits(&random) % 8 == 0;
        char *text = ask(index, leaves);
        EXPECT(strcmp(text, alone[index]) == 0 || (leaves && strstr(text, "client_gone")),
               "request %zu gave %.900s", index, text);
        free(text);
    }
    return NULL;
}

static const struct {
    const char *model;
    bool is_int8;
} SERVED[] = {{"llama-bf16"}, {"llama", true}, {"gpt2"},     {"gemma3"},    {"gpt-neox"},
              {"t5"},         {"bert"},        {"reformer"}, {"transfo-xl"}};

/* The fixtures are too small to be given a batcher, and its waits are scaled by their size. */
static Batcher *serve_batched(const char *model, bool is_int8) {
    char folder[100];
    snprintf(folder, sizeof folder, FIXTURE_MODELS "%s", model);
    if (kernels.rounds_by_batch)
        ck_assert(kernels_select("plain", &(Error){0}));
    Service *own = (Service *)client_serve(NULL, NULL);
    own->quantizes = is_int8;
    ck_assert(service_load(own, "m", folder, &(Error){0}));
    service = own;
    for (size_t i = 0; i < N_REQUESTS; i++)
        alone[i] = ask(i, false);
    ck_assert(service_cache_prefixes(own, 20 * KIB, &(Error){0}));
    return own->models->batcher = batcher_create(0.01, &(Error){0});
}

TEST_EACH(any_order_of_arrival_gives_the_same_bytes, COUNT_OF(SERVED)) {
    Batcher *batcher = serve_batched(SERVED[row].model, SERVED[row].is_int8);
    pthread_t clients[N_CLIENTS];
    uint32_t seeds[N_CLIENTS];
    pthread_barrier_init(&start, NULL, N_CLIENTS);
    BatchCounts counts = {0};
    for (uint32_t round = 0; counts.n_passes < counts.n_batches + 40; round++) {
        for (uint32_t i = 0; i < N_CLIENTS; i++) {
            seeds[i] = round * N_CLIENTS + i;
            ck_assert_int_eq(pthread_create(&clients[i], NULL, be_client, &seeds[i]), 0);
        }
        for (size_t i = 0; i < N_CLIENTS; i++)
            pthread_join(clients[i], NULL);
        counts = batcher_counts(batcher);
    }
}

TEST(those_requests_succeed_but_for_the_one_that_overflows) {
    serve_batched("llama-bf16", false);
    for (size_t i = 0; i < N_REQUESTS; i++)
        EXPECT(!strstr(alone[i], "\"error\"") == !strstr(REQUESTS[i].body, "3e38"),
               "%zu gave %.900s", i, alone[i]);
}

TEST(a_stream_that_is_not_read_holds_up_nobody) {
    serve_batched("llama-bf16", false);
    const char *body = "{\"tokens\":[3],\"stream\":true}";
    Reply *stalled = api_handle(service, &(Request){"POST", "/v1/generate", text_of(body)});
    ck_assert_int_eq(reply_read(stalled, (char[8]){0}, 8), 8);
    char *text = ask(0, false);
    ck_assert_str_eq(text, alone[0]);
    free(text);
    reply_free(stalled);
}
