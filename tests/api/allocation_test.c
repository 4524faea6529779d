/*
 * Fails each of our own allocations in turn: alone, and then with all that follow it. The linker
 * sends the calls here. The budget shows a leak in any build, and LeakSanitizer the rest. In the
 * same way, a request's time runs out at each of its looks at the clock.
 */
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "api/endpoints/endpoint.h"
#include "core/io/file.h"
#include "core/text/learn/learn.h"
#include "core/train/dataset.h"
#include "core/train/out_dir.h"
#include "core/train/save.h"
#include "server/assets.h"
#include "server/cli/flags.h"
#include "server/cli/options.h"
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

typedef enum { MEMORY, TIME } Resource;

static struct {
    Resource resource;
    size_t first, last; /* the calls that fail, from 1; none if both are 0 */
    size_t count;
} sweep;

static bool runs_out_of(Resource resource) {
    return sweep.first && sweep.resource == resource && ++sweep.count >= sweep.first &&
           sweep.count <= sweep.last;
}

static bool fails_now(void) {
    return runs_out_of(MEMORY);
}

/* An arena whose error is set gives nothing. */
static Arena *maybe_spoil(Arena *arena) {
    if (arena->error->kind == ERROR_NONE && fails_now())
        error_no_memory(arena->error);
    return arena;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(strndup) __real_strndup, __wrap_strndup;
__typeof__(arena_alloc) __real_arena_alloc, __wrap_arena_alloc;
__typeof__(arena_zeroed) __real_arena_zeroed, __wrap_arena_zeroed;
__typeof__(arena_copy) __real_arena_copy, __wrap_arena_copy;
__typeof__(arena_printf) __real_arena_printf, __wrap_arena_printf;
__typeof__(fsync) __real_fsync, __wrap_fsync;
__typeof__(run_continue) __real_run_continue, __wrap_run_continue;

bool __wrap_run_continue(Run *run) {
    if (run_ok(run) && runs_out_of(TIME)) {
        run->options.started -= 2 * run->options.timeout;
        run->turn_ends = 0;
    }
    return __real_run_continue(run);
}

int __wrap_fsync(int descriptor) {
    return sweep.first ? 0 : __real_fsync(descriptor);
}

void *__wrap_malloc(size_t size) {
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails_now() ? NULL : __real_realloc(old, size);
}

char *__wrap_strndup(const char *text, size_t size) {
    return fails_now() ? NULL : __real_strndup(text, size);
}

void *__wrap_arena_alloc(Arena *arena, size_t count, size_t item_size) {
    return __real_arena_alloc(maybe_spoil(arena), count, item_size);
}

void *__wrap_arena_zeroed(Arena *arena, size_t count, size_t item_size) {
    return __real_arena_zeroed(maybe_spoil(arena), count, item_size);
}

void *__wrap_arena_copy(Arena *arena, const void *data, size_t size) {
    return __real_arena_copy(maybe_spoil(arena), data, size);
}

char *__wrap_arena_printf(Arena *arena, const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    EXPECT(vasprintf(&text, format, args) >= 0, "out of memory");
    va_end(args);
    char *copy = __real_arena_printf(maybe_spoil(arena), "%s", text);
    free(text);
    return copy;
}
/* NOLINTEND(bugprone-reserved-identifier) */

enum { NOTE_SIZE = 1024 };

typedef enum { SUCCEEDED, RAN_OUT, WENT_WRONG } Outcome;

/* Says what came of it in `note`. It must not use Check, whose allocations would be failed too. */
typedef Outcome Attempt(const void *context, char note[static NOTE_SIZE]);

static void sweep_through(const char *name, Attempt *attempt, const void *context) {
    for (size_t first = 1;; first++) {
        for (int lasts = 0; lasts < (sweep.resource == MEMORY ? 2 : 1); lasts++) {
            char note[NOTE_SIZE] = "";
            sweep.count = 0;
            sweep.first = first;
            sweep.last = lasts ? SIZE_MAX : first;
            Outcome outcome = attempt(context, note);
            sweep.first = 0;
            if (sweep.count < first) {
                EXPECT(outcome == SUCCEEDED && first > 1, "%.300s: %s", name, note);
                return;
            }
            EXPECT(outcome == RAN_OUT, "%.300s, failing call %zu%s: %s", name, first,
                   lasts ? " and all after it" : "", note);
        }
    }
}

typedef struct {
    const char *model; /* a fixture, or NULL for `tiny` */
    const char *path, *body;
} Question;

static Budget budget = {.limit = GIB};
static Service *service;

static Outcome ask(const void *context, char note[static NOTE_SIZE]) {
    static char body[MIB];
    const Question *question = context;
    Request request = {api_route(question->path).method, question->path,
                       text_of(question->body ? question->body : "")};
    Reply *reply = api_handle(service, &request);
    if (!reply)
        return budget.used ? WENT_WRONG : RAN_OUT;
    size_t size = 0;
    ssize_t n_read;
    while ((n_read = reply_read(reply, body + size, sizeof body - 1 - size)) > 0)
        size += (size_t)n_read;
    body[size] = '\0';
    ReplyInfo info = *reply_info(reply);
    reply_free(reply);

    snprintf(note, NOTE_SIZE, "status %d, %zu bytes not returned: %.900s", info.status,
             (size_t)budget.used, body);
    if (budget.used)
        return WENT_WRONG;
    bool is_of_time = sweep.resource == TIME;
    bool says_so = strstr(body, is_of_time ? "\"deadline_exceeded\"" : "\"out_of_memory\"") &&
                   (info.status == (is_of_time ? 504 : 503) || info.is_events);
    if (says_so || n_read < 0)
        return RAN_OUT;
    return info.status == 200 && !info.error_code ? SUCCEEDED : WENT_WRONG;
}

static void sweep_in_folder(const Question *question, const char *folder) {
    Error error = {0};
    service = service_create(&(Limits)LIMITS_DEFAULT, NULL, &budget, &error);
    if (service && strcmp(question->path, ENDPOINT_CHAT_COMPLETIONS.path) == 0)
        service->chat_template = text_of(TEST_CHAT_TEMPLATE);
    if (service)
        service->serve_weights = true;
    if (service && question->model)
        service_load(service, question->model, folder, &error);
    EXPECT(error.kind == ERROR_NONE, "%s", error.message);
    sweep_through(question->body ? question->body : question->path, ask, question);
    service_free(service);
}

static void sweep_question(const Question *question) {
    sweep_in_folder(question,
                    path_join(FIXTURE_MODELS, question->model ? question->model : "").text);
}

TEST(every_endpoints_example_survives) {
    for (const Endpoint *const *endpoint = ENDPOINTS; *endpoint; endpoint++) {
        const char *path = *endpoint == &ENDPOINT_MODEL ? "/v1/models/gpt2" : (*endpoint)->path;
        const char *model = *endpoint == &ENDPOINT_RERANK ? "../folders/cross-encoder" : "gpt2";
        sweep_question(&(Question){model, path, (*endpoint)->example});
    }
}

#define JSON(...) #__VA_ARGS__

/* clang-format off */
static const Question RICH[] = {
    {"transfo-xl", "/v1/weights", JSON({"names": ["*", "layers.*.attn.w_k"], "ids": [0, 20],
        "select": {"layers": [-1], "heads": [1]}})},
    {"bert", "/v1/forward", JSON({"text": ["The cat sat.", "A"], "text_pair": ["on it", "mat"],
        "return": ["attention", "predictions", "pooled", "head_stats", "rollout", "trace"],
        "reduce": {"heads": "mean", "words": true, "top_k": 2}})},
    {"llama", "/v1/forward", JSON({"tokens": [[1, 2, 3], [4, 5]], "select": {"positions": [-1]},
        "return": ["logit_lens", "loss", "logprobs", "hidden_states"],
        "activations": ["layers.*.attn.*"], "encoding": "safetensors",
        "edits": [{"at": "layers.0.attn.z", "op": "copy", "from_row": 1, "positions": [0]}]})},
    {"t5", "/v1/forward", JSON({"text": "The cat", "target_text": "sat", "encoding": "base64",
        "return": ["cross_attention", "loss", "logits"], "masks": {"window": 2}})},
    {NULL, "/v1/forward", JSON({"config": {"architecture": "encoder-decoder"}, "tokens": [1, 2],
        "masks": {"blocked": [1, 1], "bias": [0, null]},
        "weights": {"head.bias": {"dtype": "f16", "shape": [10],
                                  "data": "AAAAAAAAAAAAAAAAAAAAAAAAAAA="}}})},
    {"bert-qa", "/v1/forward", JSON({"tokens": [[1, 2, 3], [4]], "return": ["attribution"],
        "edits": [{"at": "layers.0.attn.z", "op": "zero", "heads": [0]}]})},
    {NULL, "/v1/forward", JSON({"config": {"architecture": "encoder-decoder"}, "tokens": [1, 2],
        "masks": {"padding": [0, 1]}, "return": ["attribution"], "attribute": {"baseline_id": 0,
        "method": "integrated_gradients", "steps": 22, "tolerance": 0.00001}})},
    {"t5", "/v1/forward", JSON({"tokens": [[1, 2], [4]], "gradients": ["layers.1.attn.scores"],
        "return": ["contributions", "key_contributions", "neuron_contributions"],
        "sweep": {"at": "decoder.layers.*.cross.k", "op": "zero"}})},
    {"gpt2", "/v1/forward", JSON({"tokens": [[1, 2], [1, 5]], "attribute": {"id": "a", "versus": 1},
        "edits": [{"at": "layers.1.attn.z", "op": "mean", "from_row": 0}], "return": [],
        "sweep": {"at": "layers.*.resid_post", "op": "copy", "from_row": 0, "rows": [1]}})},
    {NULL, "/v1/forward", JSON({"tokens": [[1], [5]], "attribute": {"of": "logprob"},
        "edits": [{"at": "layers.0.attn.z", "op": "mean"}], "return": [],
        "sweep": {"at": "embed", "op": "zero"}})},
    {NULL, "/v1/forward", JSON({"tokens": [1, 2], "return": [], "sweep": {"method": "gradient",
        "at": "layers.*.attn.pattern", "op": "zero", "over": ["heads"]}})},
    {"gpt2", "/v1/generate", JSON({"text": ["The cat", "A"], "max_new_tokens": 3, "stream": true,
        "stop": ["mat"], "temperature": 1, "top_p": 0.9, "seed": 1, "top_logprobs": 1,
        "return": ["logprobs", "attention"], "reduce": {"groups": [[[0, 3]], [[0, 0]]]}})},
    {"gpt2", "/v1/chat/completions", JSON({"messages": [{"role": "user", "content": "a"}],
        "stream": true, "stream_options": {"include_usage": true}, "logit_bias": {"0": 100},
        "logprobs": true, "top_logprobs": 1, "return": ["attention"],
        "reduce": {"groups": "messages"}})},
    {"gpt2", "/v1/completions", JSON({"prompt": [3, 4], "max_tokens": 2, "n": 2, "echo": true,
        "logprobs": 1, "logit_bias": {"5": 1}, "presence_penalty": 1, "seed": 1, "suffix": ""})},
    {"t5", "/v1/forward", JSON({"text": "A cat! It", "return": ["cross_attention"],
        "reduce": {"groups": "sentences"}})},
    {"t5", "/v1/generate", JSON({"tokens": [[3, 4], [5]], "max_new_tokens": 3, "beams": 2,
        "return": ["attention", "cross_attention"], "reduce": {"heads": "max", "layers": "max"}})},
    {"transfo-xl-pre", "/v1/forward", JSON({"tokens": [[0, 9, 20, 3, 4, 5], [7]],
        "attention_mask": [[0, 1, 1, 1, 1, 1], [1]], "segment_length": 2, "logit_ids": [20],
        "return": ["memory", "attention", "logits", "rollout", "head_stats", "attribution"]})},
    {NULL, "/v1/generate", JSON({"config": {"architecture": "decoder", "d_model": 2,
        "positions": "xl", "segment_length": 2}, "tokens": [1, 2], "max_new_tokens": 3, "beams": 2,
        "memory": {"states": [[[[1, 2], [3, 4]]]], "positions": [4]}, "return": ["attention"]})},
    {"transfo-xl", "/v1/selftest", JSON({})},
    {"reformer", "/v1/forward", JSON({"tokens": [[1, 2, 3, 4, 5, 6, 7], [4, 5]],
        "return": ["attention", "logit_lens", "head_stats"], "reduce": {"heads": "max", "top_k": 2},
        "activations": ["layers.*.attn.buckets"],
        "edits": [{"at": "layers.1.attn.scores", "op": "add", "value": 1}]})},
    {"reformer-masked", "/v1/selftest", "{}"},
    {"reformer-lsh", "/v1/generate", JSON({"embeddings": [[1, 2, 3, 4, 5, 6, 7, 8]],
        "position_ids": [3], "max_new_tokens": 3, "beams": 2, "return": ["attention"]})},
    {NULL, "/v1/forward", JSON({"config": {"attention": "lsh", "chunk_length": 2, "hashes": 2,
        "reversible": true, "positions": "axial", "max_positions": 9}, "tokens": [1, 2, 3, 4, 5],
        "return": ["attribution"], "attribute": {"position": 4, "id": 1}})},
    {NULL, "/v1/forward", JSON({"config": {"attention": "lsh", "chunk_length": 2, "d_model": 2,
        "reversible": true}, "tokens": [1, 2, 3], "return": ["attribution"], "attribute": {"id": 1,
        "position": 2, "method": "integrated_gradients", "baseline_id": 0, "steps": 18}})},
    {"bert", "/v1/forward", JSON({"text": ["[MASK] a [MASK]", "[MASK]"], "logit_ids": [7],
        "return": ["hidden_states", "logit_lens"], "top_k": 1, "activations": ["layers.0.attn.v"],
        "select": {"positions": "mask", "features": [1]}, "reduce": {"positions": "max"},
        "edits": [{"at": "embed", "op": "set", "features": [0, 2], "value": [1, 2]}]})},
    {"t5", "/v1/forward", JSON({"text": "a", "target_text": "cats",
        "return": ["cross_attention", "decoder_attention"], "target_select": {"positions": [[0]]},
        "reduce": {"rows": "written", "words": true, "layers": "mean"}})},
    {"bert", "/v1/forward", JSON({"text": "a", "text_pair": "cats", "return": ["word_logprobs"],
        "masks": {"window": 3}, "edits": [{"at": "embed", "op": "zero", "positions": [0]}]})},
    {"gpt2", "/v1/forward", JSON({"text": "猫猫猫猫猫猫猫猫猫猫猫 猫猫猫猫猫猫猫猫猫猫猫", "add_bos": true,
        "stride": 2, "return": ["word_logprobs"]})},
    {"../words/bert-tagger", "/v1/forward", JSON({"text": "it is a dog", "stride": 2,
        "return": ["entities"]})},
    {"../words/bert-reader", "/v1/forward", JSON({"text": "a", "text_pair": "a cat", "top_k": 2,
        "return": ["answers", "logits"]})},
    {"sentence-mean", "/v1/embeddings", JSON({"input": ["The cat", "sat"],
        "encoding_format": "base64"})},
    {"xlm-roberta", "/v1/tokenize", JSON({"text": ["é 🙂 cat", ""], "offset_unit": "utf16"})},
    {"llama", "/v1/detokenize", JSON({"tokens": [[5, 6, 7], [8]]})},
};
/* clang-format on */

TEST_EACH(rich_requests_survive, COUNT_OF(RICH)) {
    sweep_question(&RICH[row]);
}

TEST_EACH(rich_requests_survive_their_deadline, COUNT_OF(RICH)) {
    sweep.resource = TIME;
    sweep_question(&RICH[row]);
    sweep.resource = MEMORY;
}

static Outcome judge_load(bool ok, const Error *error, char note[static NOTE_SIZE]) {
    snprintf(note, NOTE_SIZE, "%s", ok ? "it loaded" : error->message);
    if (ok)
        return error->kind == ERROR_NONE ? SUCCEEDED : WENT_WRONG;
    return error->code && strcmp(error->code, "out_of_memory") == 0 ? RAN_OUT : WENT_WRONG;
}

static Outcome start_and_load(const void *folder, char note[static NOTE_SIZE]) {
    Error error = {0};
    Pool *pool = pool_create(1, &error);
    Service *fresh = pool ? service_create(&(Limits)LIMITS_DEFAULT, pool, NULL, &error) : NULL;
    bool ok = fresh && service_load(fresh, "model", folder, &error);
    service_free(fresh);
    pool_free(pool);
    return judge_load(ok, &error, note);
}

static const char *const FOLDERS[] = {
    FIXTURE_MODELS "sentence-mean", FIXTURE_MODELS "gpt2-sharded", FIXTURE_MODELS "bert-token",
    FIXTURE_MODELS "llama",         FIXTURE_MODELS "t5",           FIXTURE_MODELS "transfo-xl-pre",
    FIXTURE_MODELS "attnd-v1",      FIXTURE_MODELS "reformer",
};

TEST_EACH(starting_and_loading_a_model_survive, COUNT_OF(FOLDERS)) {
    sweep_through(FOLDERS[row], start_and_load, FOLDERS[row]);
}

TEST(chat_survives) {
    /* clang-format off */
    static const Question question = {"m", "/v1/tokenize", JSON({
        "messages": [{"role": "user", "content": "a</s>"}, {"role": "assistant", "content": "b"}],
        "tools": [{"a": 1.5}], "continue_final_message": true})};
    /* clang-format on */
    temp_folder_copy_model(FIXTURE_MODELS "llama", "{}");
    temp_folder_copy(FIXTURE_MODELS "llama", "tokenizer.json");
    temp_folder_copy("tests/fixtures/chat", "chat_template.jinja");
    temp_folder_write_text("tokenizer_config.json", "{\"eos_token\": \"</s>\"}");
    sweep_in_folder(&question, temp_folder());
    sweep_through("a chat template", start_and_load, temp_folder());
}

static Outcome load_tokenizer(const void *folder, char note[static NOTE_SIZE]) {
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_load(folder, &error);
    bool ok = tokenizer != NULL;
    tokenizer_free(tokenizer);
    return judge_load(ok, &error, note);
}

TEST(loading_each_kind_of_tokenizer_survives) {
    glob_t folders;
    ck_assert_int_eq(glob("tests/fixtures/tokenizers/*/", 0, NULL, &folders), 0);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        sweep_through(folders.gl_pathv[i], load_tokenizer, folders.gl_pathv[i]);
    globfree(&folders);
}

static Outcome load_built_in(const void *folder, char note[static NOTE_SIZE]) {
    Error error = {0};
    Model *model = folder_load_embedded(folder, &error);
    bool ok = model != NULL;
    folder_unload(model);
    return judge_load(ok, &error, note);
}

TEST(loading_the_built_in_model_survives) {
    sweep_through("dates", load_built_in, &ASSET_DATES);
}

static bool plan_batches(Run *run, const Corpus *corpus, Text json) {
    Tokenizer *tokenizer = json.data ? tokenizer_parse(json, "learned", &run->error) : NULL;
    Tokenization how = {tokenizer, tokenizer, LEARNED_EOS, 4};
    Dataset pairs, prose;
    bool ok = tokenizer && dataset_encode(run, corpus, &how, &pairs) &&
              dataset_encode(run, &(Corpus){.target = corpus->target}, &how, &prose) &&
              batches_plan(&run->kept, &prose, 8, 1, 0).batches;
    tokenizer_free(tokenizer);
    return ok;
}

static bool save_tiny(Run *run, const char *folder, Text tokenizer) {
    TorchConfig config;
    fields_set_defaults(TORCH_FIELDS, &config);
    Model model = {0};
    Trainable trainable;
    return torch_resolve(&config, &model.arch, &run->kept, &run->error) &&
           torch_build(run, &run->kept, &model, 1, NULL, 0) &&
           trainable_create(run, &model, &trainable) &&
           save_model(run, folder,
                      &(TrainedModel){&config, &trainable, trainable.values, tokenizer});
}

static Outcome go_from_corpus_to_folder(const void *folder, char note[static NOTE_SIZE]) {
    Run run;
    run_start(&run, NULL);
    Path source = path_join(folder, "source"), target = path_join(folder, "target");
    Corpus corpus;
    Text json = {0};
    if (corpus_read(&run, source.text, target.text, READING_CLEANED, &corpus))
        json = learn_vocabulary(&run, &(Passages){corpus.target.lines, corpus.target.n_lines}, 1,
                                &(LearnOptions){20});
    bool ok = plan_batches(&run, &corpus, json) && save_tiny(&run, folder, json);
    Outcome outcome = judge_load(ok, &run.error, note);
    run_finish(&run);
    return outcome;
}

TEST(reading_a_corpus_and_saving_a_model_survive) {
    temp_folder_write("source",
                      "\xFF\xFE"
                      "a\0\n\0b\0",
                      8);
    temp_folder_write_text("target", "ab ab\n\nabc b a cab\n");
    sweep_through("a corpus", go_from_corpus_to_folder, temp_folder());
}

static Outcome read_table(const void *path, char note[static NOTE_SIZE]) {
    Run run;
    run_start(&run, NULL);
    CorpusFiles files = {{path, path}, {true, true}};
    Corpora corpora;
    Outcome outcome =
        judge_load(corpora_read(&run, &files, READING_CLEANED, &corpora), &run.error, note);
    run_finish(&run);
    return outcome;
}

TEST(reading_a_table_survives) {
    Path path = path_join(temp_folder(), "pairs.gz");
    gzFile file = gzopen(path.text, "w");
    gzputs(file, "en,de\n\"Well, five.\",Nun fünf.\n");
    ck_assert_int_eq(gzclose(file), Z_OK);
    sweep_through("a table", read_table, path.text);
}

/* Each attempt starts from the same checkpoint: a save replaces the link, and not its file. */
static Outcome resume(const void *options, char note[static NOTE_SIZE]) {
    Error error = {0};
    Path checkpoint = temp_folder_path(OUT_DIR_CHECKPOINT);
    if (unlink(checkpoint.text) != 0 || link(temp_folder_path("first").text, checkpoint.text) != 0)
        return WENT_WRONG;
    return judge_load(command_train(options, &error), &error, note);
}

TEST(resuming_and_training_survive) {
    Path corpus = temp_folder_write_text("corpus", "a b\nb\n");
    Options options = OPTIONS_DEFAULT;
    options.threads = 1;
    options.train.corpus = (CorpusPaths){.source = corpus.text, .target = corpus.text};
    options.train.config = "{\"d_model\": 2, \"layers\": 1}";
    options.train.out = temp_folder();
    options.train.recipe.steps = 1;
    options.train.recipe.vocab_size = 8;
    int shown = dup(STDERR_FILENO);
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    ck_assert(command_train(&options, &(Error){0}));
    ck_assert_int_eq(
        link(temp_folder_path(OUT_DIR_CHECKPOINT).text, temp_folder_path("first").text), 0);
    options.train.resumes = true;
    options.train.recipe.steps = 2;
    sweep_through("a resumed run", resume, &options);
    fflush(stderr);
    dup2(shown, STDERR_FILENO);
}
