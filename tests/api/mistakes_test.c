/* Each mistake gets its status, the path of the field at fault, and words that help. */
#include "tests/support/api_client.h"
#include "tests/support/test.h"

typedef struct {
    const char *path, *body;
    int status;
    const char *param, *words;
} Mistake;

#define F "/v1/forward"
#define QKV "'q':[[1]],'k':[[1],[2]],'v':[[1],[2]]"
#define SEQ2SEQ "'config':{'architecture':'encoder-decoder'}"

static const Mistake MISTAKES[] = {
    {F, "{\n'tokens': [1,]}", 400, NULL, "line 2, column 14"},
    {F, "{'tokens':[1", 400, NULL, "ends too soon"},
    {F, "{'tokens':[1],'masks':{'causal':True}}", 400, NULL, "lower case"},
    {F, "{'embeddings':[[NaN]]}", 400, NULL, "no NaN"},
    {F, "{'masks':{'bias':[-Infinity]}}", 400, NULL, "\"-inf\""},
    {F, "{'text':'caf\xe9'}", 400, NULL, "UTF-8"},
    {F, "\xff\xfe{", 400, NULL, "UTF-16"},
    {F, "{'tokens':[1],'tokens':[1]}", 400, NULL, "repeated"},
    {F, "{'tokens':[1],\n}", 400, NULL, "Remove the comma"},
    {F, "{'tokens':[1,]}", 400, NULL, "Remove the comma"},
    {F, "{tokens:[1]}", 400, NULL, "double quotes"},
    {F, "{'return':[output]}", 400, NULL, "double quotes"},
    {F, "{\u201Ctokens\u201D:[1]}", 400, NULL, "curly"},
    {F, "{'tokens':[1] // one\n}", 400, NULL, "no comments"},
    {F, "{'tokens':[1] /* one */}", 400, NULL, "no comments"},
    {F, "{'model':org/name}", 400, NULL, "double quotes"},
    {F, "{'masks':{'bias':[-inf]}}", 400, NULL, "write null"},
    {F, "{'embeddings':[[nan]]}", 400, NULL, "no NaN"},
    {F, "{'text':'Well, yes\nand no'}", 400, NULL, "line break as \\n"},
    {F, "{'text':'\\'C#\tNone'}", 400, NULL, "tab as \\t"},
    {F, "{'text':'C:\\data'}", 400, NULL, "backslash as \\\\."},
    {F, "{'text':'\\\\',tokens:[1]}", 400, NULL, "double quotes"},
    {F, "/tmp/request.json", 400, NULL, "-d @FILE"},
    {F, "request.json", 400, NULL, "-d @FILE"},
    {F, "```json\n{}\n```", 400, NULL, "nothing else"},
    {F, "[1,2]", 422, NULL, "JSON object"},
    {F, "", 422, "tokens", "no input"},
    {"/v1/foward", "{}", 404, NULL, "`/v1/forward`"},
    {"/forward", "{}", 404, NULL, "`/v1/forward`"},
    {"/v1/responses", "{}", 404, NULL, "`/v1/chat/completions`"},
    {"/chat/completions", "{}", 404, NULL, "`/v1/chat/completions`"},
    {"/completions", "{}", 404, NULL, "`/v1/completions`"},
    {"/v1/softmax", "{}", 404, NULL, "softmax. GET /openapi.json"},
    {"/health", "{}", 405, NULL, "takes GET"},
    {F, "{'model':'bert','tokens':[1]}", 404, "model", "has: tiny"},
    {F, "{'tokns':[1]}", 422, "tokns", "Did you mean `tokens`"},
    {F, "{'tokens':[1],'causal':true}", 422, "causal", "`masks.causal`"},
    {F, "{'tokens':[1],'masks':{'casual':true}}", 422, "masks.casual", "`causal`"},
    {F, "{'tokens':[1],'mask':[1]}", 422, "mask", "`masks.allowed`"},
    {F, "{'attn_mask':[1]}", 422, "attn_mask", "`masks.allowed`"},
    {F, "{'is_causal':true}", 422, "is_causal", "`masks.causal`"},
    {F, "{'src_key_padding_mask':[1]}", 422, "src_key_padding_mask", "`masks.padding`"},
    {F, "{'inputs_embeds':[[1]]}", 422, "inputs_embeds", "`embeddings`"},
    {F, "{'head_mask':[1]}", 422, "head_mask", "`edits`"},
    {F, "{'heads':[1]}", 422, "heads", "`config.heads`? It is also a field of: select, reduce"},
    {F, "{'logits':true}", 422, "logits", "\"return\": [\"logits\"]"},
    {F, "{'attention':'lsh'}", 422, "attention", "`config.attention`, or \"return\""},
    {F, "{'input_id':[1]}", 422, "input_id", "Did you mean `input_ids`?"},
    {F, "{'context':'a'}", 422, "context", "`text_pair`"},
    {F, "{'config':{'attention_dropout':0}}", 422, "config.attention_dropout", "dropout, seed."},
    {F, "{'config':{'encoder_layers':1}}", 422, "config.encoder_layers", "called `layers`"},
    {F, "{'config':{'n_positions':9}}", 422, "config.n_positions", "`max_positions`"},
    {"/v1/generate", "{'min_new_tokens':1}", 422, "min_new_tokens", "generation_config.json"},
    {"/v1/generate", "{'num_return_sequences':2}", 422, "num_return_sequences", "several rows"},
    {F, "{'stream':true}", 422, "stream", "field. The fields are: model,"},
    {F, "{'mem_len':1}", 422, "mem_len", "`memory_length`"},
    {F, "{'nhead':1}", 422, "nhead", "The fields are"},
    {F, "{'masks':'causal'}", 422, "masks", "an object, whose fields are: causal,"},
    {F, "{'config':{'num_layers':1}}", 422, "config.num_layers", "Did you mean `layers`"},
    {F, "{'config':{'norm_first':true}}", 422, "config.norm_first", "\"pre\""},
    {F, "{'return':['last_hidden_state']}", 422, "return[0]", "called `output`"},
    {F, "{'return':['encoder_attentions']}", 422, "return[0]", "encoder's is `attention`"},
    {F, "{'tokens':[1],'activations':['layers.-1.resid_post']}", 422, "activations[0]",
     "`select.layers`"},
    {F, "{" SEQ2SEQ ",'tokens':[1],'activations':['encoder.layers.0.attn.z']}", 422,
     "activations[0]", "is `layers.0.attn.z`"},
    {F, "{" SEQ2SEQ ",'tokens':[1],'activations':['layers.0.cross.z']}", 422, "activations[0]",
     "is `decoder.layers.0.cross.z`"},
    {F, "{'tokens':[1],'return':['atention']}", 422, "return[0]", "`attention`"},
    {F, "{'tokens':[1],'return':['cross_attention']}", 422, "return", "not an encoder-decoder"},
    {F, "{'tokens':[[1,2,10]]}", 422, "tokens[0][2]", "ids 0 to 9"},
    {F, "{'input_ids':[1,-1]}", 422, "input_ids[1]", "is -1"},
    {F, "{'tokens':[1,'2']}", 422, "tokens[1]", "the string"},
    {F, "{'tokens':[100000000000000000000]}", 422, "tokens[0]", "1e+20"},
    {F, "{'tokens':[1e999]}", 422, NULL, "too large"},
    {F, "{'tokens':[[1],[]]}", 422, "tokens[1]", "empty list"},
    {F, "{'tokens':[[1],2]}", 422, "tokens[1]", "a list"},
    {F, "{'tokens':[1],'input_ids':[1]}", 422, "input_ids", "only one"},
    {F, "{'tokens':[1],'embeddings':[[1]]}", 422, "embeddings", "exactly one"},
    {F, "{'embeddings':[[1,2]]}", 422, "embeddings", "D = 8"},
    {F, "{'tokens':[1,2],'attention_mask':[1]}", 422, "attention_mask", "has 2 tokens"},
    {F, "{'tokens':[1,2],'attention_mask':[1,2]}", 422, "attention_mask[1]", "0 to 1"},
    {F, "{'tokens':[1],'token_type_ids':[1]}", 422, "token_type_ids[0]", "0 to 0"},
    {F, "{'tokens':[1,2],'masks':{'lengths':[3]}}", 422, "masks.lengths[0]", "1 to 2"},
    {F, "{'tokens':[1],'masks':{'lengths':[1,1]}}", 422, "masks.lengths",
     "2 items, but the batch has 1 row."},
    {F, "{'tokens':[[1,2],[1]],'select':{'positions':[-2]}}", 422, "select.positions[0]",
     "row 1 has only 1 position before"},
    {F, "{'tokens':[1,2],'masks':{'padding':[0,0,1]}}", 422, "masks.padding", "S = 2"},
    {F, "{'tokens':[1,2],'masks':{'blocked':[[0,1,0]]}}", 422, "masks.blocked", "has shape [1, 3]"},
    {F, "{'tokens':[1,2],'masks':{'allowed':[1,0.5]}}", 422, "masks.allowed[1]", "`bias`"},
    {F, "{'tokens':[1],'masks':{'window':0}}", 422, "masks.window", "from 1"},
    {F, "{'tokens':[1],'select':{'heads':[2]}}", 422, "select.heads[0]", "0 to 1"},
    {F, "{'tokens':[1],'return':['loss']}", 422, "labels", "required"},
    {F, "{'tokens':[1,2],'labels':[1,-1]}", 422, "labels[1]", "-100"},
    {F, "{'tokens':[1,2],'labels':[1]}", 422, "labels", "has 2 tokens"},
    {F, "{'tokens':[1],'target_tokens':[1]}", 422, "target_tokens", "encoder-decoder"},
    {F, "{" SEQ2SEQ ",'tokens':[[1],[2]],'target_tokens':[1]}", 422, "target_tokens",
     "source has 2"},
    {F, "{" SEQ2SEQ ",'tokens':[1],'target_tokens':[1,2],'labels':[1]}", 422, "labels",
     "the target"},
    {F, "{'tokens':[1],'dtype':'f16'}", 422, "dtype", "base64"},
    {F, "{'tokens':[1],'encoding':'base64','decimals':2}", 422, "decimals", "f16"},
    {F, "{'tokens':[1],'model':'tiny','config':{}}", 422, "config", "only one"},
    {F, "{'tokens':[1],'weights':{}}", 422, "weights", "`config`"},
    {F, "{'tokens':[1],'config':{'heads':3}}", 422, "config.heads", "divides"},
    {F, "{'tokens':[1],'config':{'decoder_layers':2}}", 422, "config.decoder_layers", "one stack"},
    {F, "{'tokens':[1],'config':{'pad_id':10}}", 422, "config.pad_id", "0 to 9"},
    {F, "{'tokens':[1,2,3],'config':{'positions':'learned','max_positions':2}}", 422, "tokens",
     "at most 2"},
    {F, "{'tokens':[1],'config':{'preset':'big','layers':100}}", 413, "config", "--max-parameters"},
    {F, "{'tokens':[1],'config':{},'weights':{'head.bais':[1]}}", 422, "weights.head.bais",
     "`head.bias`"},
    {F, "{'tokens':[1],'config':{},'weights':{'head.bias':[1]}}", 422, "weights.head.bias",
     "needs [10]"},
    {F, "{'embeddings':[[3e38,-3e38,3e38,0,0,0,0,0]]}", 422, NULL, "overflowed"},
    {F, "{'embeddings':[[3e38,-3e38,3e38,0,0,0,0,0]],'return':['predictions']}", 422, NULL,
     "overflowed"},
    {F, "{'tokens':[1],'select':{'heads':[0,1,0]}}", 422, "select.heads", "lists 0 twice"},
    {F, "{'tokens':[1],'output_attentions':true}", 422, "output_attentions", "`return`"},
    {F, "{" SEQ2SEQ ",'tokens':[1],'decoder_input_ids':[10]}", 422, "decoder_input_ids[0]",
     "0 to 9"},
    {F, "{'tokens':[1],'config':{},'weights':{'encoder.norm.bias':[1]}}", 422,
     "weights.encoder.norm.bias", "final_norm"},
    {F,
     "{'tokens':[0],'config':{'tie_embeddings':true,'vocab_size':1,'d_model':2},'weights':{'head."
     "weight':[[0,0]]}}",
     422, "weights.head.weight", "ties it"},
    {"/v1/generate", "{'target_text':'a'}", 422, "target_text", "use /v1/forward"},
    {"/v1/layer-norm", "{'input':[1],'gamma':[1]}", 422, "gamma", "`weight`"},
    {"/v1/attention", "{'q':[[1]],'k':[[1]]}", 422, "v", "required"},
    {"/v1/attention", "{'q':[[1,2]],'k':[[1]],'v':[[1]]}", 422, "k", "like `q`"},
    {"/v1/attention", "{" QKV ",'heads':2}", 422, "heads", "divide"},
    {"/v1/attention", "{'q':[[1e30]],'k':[[-1e30]],'v':[[1]]}", 422, NULL, "overflowed"},
    {"/v1/attention", "{'q':[[1]],'k':[[1]],'v':[[7e4]],'encoding':'base64','dtype':'f16'}", 422,
     "dtype", "65504"},
    {"/v1/layer-norm", "{'input':[[1],[2,3]]}", 422, "input[1]", "one length"},
    {"/v1/layer-norm", "{'input':[[1,2],[3]]}", 422, "input[1]", "has 1 item, but"},
    {"/v1/layer-norm", "{'input':[1,null]}", 422, "input[1]", "is null"},
    {"/v1/layer-norm", "{'input':[1,2],'weight':[1]}", 422, "weight", "[2]"},
    {"/v1/layer-norm", "{'input':{'dtype':'f32','shape':[2],'data':'AACAPw=='}}", 422, "input.data",
     "takes 8"},
    {"/v1/layer-norm", "{'input':{'dtype':'f32','shape':[1],'data':'AA*APw=='}}", 422, "input.data",
     "character 2"},
    {"/v1/layer-norm", "{'input':{'dtype':'f32','shape':[1],'data':'AADAfw=='}}", 422, "input.data",
     "nan"},
    {"/v1/feed-forward", "{'input':[1,2],'w1':[[1,2]],'w2':[[1,2]]}", 422, "w2", "[2, 1]"},
    {"/v1/learning-rate", "{'steps':[0]}", 422, "steps[0]", "from 1"},
    {"/v1/positional-encoding", "{'length':16385,'d_model':2}", 413, "length", "--max-tokens"},
    {"/v1/mask", "{'queries':16000}", 413, NULL, "--max-values"},
    {"/v1/tokenize", "{'text':'a'}", 422, "text", "--model"},
};

TEST(each_mistake_is_explained) {
    for (const Mistake *m = MISTAKES; m < MISTAKES + COUNT_OF(MISTAKES); m++)
        client_expect_error(m->path, m->body, m->status, m->param, m->words);
}

TEST(an_error_names_a_field_as_it_was_sent) {
    client_serve("gpt2", NULL);
    client_expect_error("/v1/detokenize", "{'input_ids':[9999]}", 422, "input_ids[0]", "is 9999");
}

/* A request whose first text is "a", and whose second is `count` copies of `part`. */
static char *with_long_text(const char *part, size_t count) {
    static char body[4 * MIB];
    char *end = stpcpy(body, "{'text':['a','");
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, part);
    stpcpy(end, "']}");
    return body;
}

/* Tokenizing the whole would take more memory than this, and the error would blame that. */
TEST(a_book_is_refused_on_its_opening) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_memory = 64 * MIB;
    client_serve("bert", &limits);
    client_expect_error(F, with_long_text("é a ", 600000), 422, "text", "has at least");
    client_expect_error(F, with_long_text("é a ", 600000), 422, "text", "in row 1");
    client_serve("t5", &limits);
    client_expect_error(F, with_long_text("é a ", 600000), 413, "text", "row of at least");
    client_expect_error(F, with_long_text("é a ", 600000), 413, "text",
                        "(--max-tokens). Shorten it, or set \"truncate\"");
}

TEST(a_long_text_of_few_tokens_is_read_to_its_end) {
    client_serve("bert", NULL);
    char *body = with_long_text(" ", 200000);
    strrchr(body, ' ')[0] = 'a';
    json_t *reply = client_post(F, "%s", body);
    ck_assert(json_equal(json_at(reply, "tokens.1"), json_at(reply, "tokens.0")));
}

TEST(a_blocked_score_may_overflow) {
    json_t *reply = client_post(
        "/v1/attention", "{'q':[[1e30]],'k':[[1e30],[0]],'v':[[1],[2]],'masks':{'blocked':[1,0]}}");
    ck_assert_float_eq(json_floats(json_at(reply, "output")).values[0], 2);
}

TEST(a_field_with_no_effect_is_pointed_out) {
    json_t *reply = client_post(F, "{'tokens':[1],'top_k':3}");
    EXPECT_CONTAINS(json_string_value(json_at(reply, "warnings.0")), "`top_k` has no effect");
    reply =
        client_post(F, "{" SEQ2SEQ ",'tokens':[1],'return':['output'],'select':{'positions':[0]}}");
    EXPECT_CONTAINS(json_string_value(json_at(reply, "warnings.0")), "`target_select`");
    reply = client_post(F, "{'tokens':[1],'config':{'dropout':0.1}}");
    EXPECT_CONTAINS(json_string_value(json_at(reply, "warnings.0")),
                    "`config.dropout` has no effect");
}

static const struct {
    const char *activation, *selection, *warning;
} SELECTIONS[] = {
    {"layers.*.attn.z", "'select':{'layers':[0],'heads':[0],'positions':[0]}", NULL},
    {"layers.0.attn.z", "'select':{'layers':[0]}", "`select.layers` has no effect"},
    {"layers.*.resid_post", "'select':{'heads':[0]}", "`select.heads` has no effect"},
    {"decoder.layers.*.attn.z", "'select':{'positions':[0]}", "follow `target_select`"},
    {"decoder.layers.*.attn.z", "'target_select':{'layers':[0],'positions':[0]}", NULL},
    {"decoder.layers.*.cross.k", "'select':{'positions':[0]},'target_select':{'heads':[0]}", NULL},
    {"decoder.layers.*.cross.k", "'target_select':{'positions':[0]}", "`target_select.positions`"},
};

TEST_EACH(a_selection_that_no_activation_follows_is_pointed_out, COUNT_OF(SELECTIONS)) {
    json_t *reply = client_post(F, "{" SEQ2SEQ ",'tokens':[1,2],'return':[],'activations':'%s',%s}",
                                SELECTIONS[row].activation, SELECTIONS[row].selection);
    json_t *warnings = json_object_get(reply, "warnings");
    ck_assert_uint_eq(json_array_size(warnings), SELECTIONS[row].warning != NULL);
    if (warnings)
        EXPECT_CONTAINS(json_string_value(json_array_get(warnings, 0)), SELECTIONS[row].warning);
}

TEST(a_loss_over_no_label_is_null_with_a_warning) {
    json_t *reply = client_post(F, "{'tokens':[1],'labels':[-100],'return':['loss']}");
    ck_assert(json_is_null(json_at(reply, "loss")));
    EXPECT_CONTAINS(json_string_value(json_at(reply, "warnings.0")), "left out");
}

TEST(limits_are_checked_before_a_config_is_built) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_values = 100;
    client_serve(NULL, &limits);
    /* Building would fail on the misspelt weight first. */
    client_expect_error(F, "{'tokens':[1,2,3,4,5,6],'config':{},'weights':{'x':[1]}}", 413, NULL,
                        "120 values");
}

TEST(work_stops_at_the_deadline) {
    Limits limits = LIMITS_DEFAULT;
    limits.timeout = 1e-9;
    client_serve(NULL, &limits);
    client_expect_error(F, "{'tokens':[1]}", 504, NULL, "--timeout");
}
