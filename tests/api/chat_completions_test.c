/* POST /v1/chat/completions and groups of messages: against /v1/generate, and itself. */
#include "api/service.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define CHAT "/v1/chat/completions"
#define HI "'messages':[{'role':'user','content':'hi'}]"
#define TALK                                                                                    \
    "'messages':[{'role':'user','content':'the cat. A mat'},{'role':'assistant','content':''}," \
    "{'role':'user','content':[{'type':'text','text':'a é'}]}]"
#define STEER                                                                                    \
    "'return':['attention'],'reduce':{'groups':'messages','heads':'mean'},'seed':2,'min_p':0.1," \
    "'edits':[{'at':'layers.0.attn.z','op':'scale','value':3}]"

static void expect_equal(const json_t *found, const json_t *expected) {
    EXPECT(json_equal(found, expected), "%.900s, not %.900s", json_text(found),
           json_text(expected));
}

TEST(an_answer_is_what_generate_gives_for_the_messages) {
    client_serve_chat(NULL);
    json_t *reply =
        client_post(CHAT, "{" TALK "," STEER ",'max_tokens':6,'logprobs':true,'top_logprobs':2}");
    json_t *same = client_post(
        "/v1/generate", "{" TALK "," STEER ",'max_new_tokens':6,'temperature':1,'top_logprobs':2}");
    json_t *choice = json_at(reply, "choices.0"), *result = json_at(same, "results.0");
    ck_assert_str_eq(json_text(json_at(reply, "object")), "\"chat.completion\"");
    ck_assert_str_eq(json_text(json_at(choice, "message.role")), "\"assistant\"");
    expect_equal(json_at(reply, "prompt"), json_at(same, "prompt"));
    expect_equal(json_at(choice, "message.content"), json_at(result, "text"));
    expect_equal(json_at(choice, "attention"), json_at(result, "attention"));
    expect_equal(json_at(choice, "groups"), json_at(result, "groups"));
    expect_equal(json_at(choice, "logprobs.content.1.token"), json_at(result, "pieces.1"));
    expect_equal(json_at(choice, "logprobs.content.1.top_logprobs.1.logprob"),
                 json_at(result, "top_logprobs.1.1.logprob"));
}

TEST(a_tokens_bytes_may_be_part_of_a_character) {
    client_serve_chat(NULL);
    json_t *ids = json_at(client_post("/v1/tokenize", "{'text':'€'}"), "tokens.0");
    json_t *reply =
        client_post(CHAT, "{" HI ",'max_tokens':1,'logprobs':true,'logit_bias':{'%s':100}}",
                    json_text(json_array_get(ids, json_array_size(ids) - 1)));
    ck_assert_str_eq(json_text(json_at(reply, "choices.0.logprobs.content.0.token")), "\"<0xAC>\"");
    ck_assert_str_eq(json_text(json_at(reply, "choices.0.logprobs.content.0.bytes")), "[172]");
}

static const struct {
    const char *by, *texts[6];
} GROUPINGS[] = {
    {"messages", {"the cat. A mat", "", "a é"}},
    {"sentences", {"the cat.", "A mat", "a é"}},
};

/* The template's own words make no sentence: they are the last group, with its special tokens. */
TEST_EACH(groups_are_made_of_the_messages_alone, COUNT_OF(GROUPINGS)) {
    client_serve_chat(NULL);
    json_t *reply =
        client_post("/v1/forward", "{" TALK ",'offset_unit':'byte','reduce':{'groups':'%s'}}",
                    GROUPINGS[row].by);
    json_t *groups = json_at(reply, "groups.0");
    const char *prompt = json_string_value(json_at(reply, "prompt"));
    ck_assert_uint_eq(json_array_size(groups), 4);
    for (size_t i = 0; i < 3; i++) {
        json_t *group = json_array_get(groups, i);
        ck_assert_str_eq(json_string_value(json_at(group, "text")), GROUPINGS[row].texts[i]);
        ck_assert(text_starts_with(prompt + json_integer_value(json_at(group, "offsets.0")),
                                   GROUPINGS[row].texts[i]));
    }
    ck_assert(json_is_null(json_at(groups, "3.text")));
    Floats weights = json_floats(json_at(reply, "attention.0.0.0.2"));
    EXPECT_NEAR(weights.values[0] + weights.values[1] + weights.values[2] + weights.values[3], 1,
                1e-6);
}

TEST(a_stream_opens_each_choice_with_its_role_and_then_sends_its_tokens) {
#define TWO "{" TALK "," STEER ",'n':2,'max_completion_tokens':3,'logprobs':true"
    client_serve_chat(NULL);
    json_t *whole = client_post(CHAT, TWO "}");
    json_t *chunks = client_stream(CHAT, TWO ",'stream':true}");
    expect_equal(json_at(chunks, "0.prompt"), json_at(whole, "prompt"));
    size_t n_seen[2] = {0}, n_bytes[2] = {0}, i;
    json_t *chunk;
    json_array_foreach (chunks, i, chunk) {
        json_t *part = json_at(chunk, "choices.0"), *text = json_at(part, "delta.content");
        size_t b = (size_t)json_integer_value(json_at(part, "index")), at = n_seen[b]++;
        json_t *choice = json_array_get(json_at(whole, "choices"), b);
        json_t *steps = json_at(choice, "logprobs.content");
        ck_assert_str_eq(json_text(json_at(chunk, "object")), "\"chat.completion.chunk\"");
        ck_assert(!json_object_get(chunk, "usage"));
        ck_assert((json_object_get(json_at(part, "delta"), "role") != NULL) == (at == 0));
        ck_assert((json_object_get(part, "attention") != NULL) == (at > 0));
        if (at > 0)
            expect_equal(json_at(part, "logprobs.content.0"), json_array_get(steps, at - 1));
        expect_equal(json_at(part, "finish_reason"),
                     at == json_array_size(steps) ? json_at(choice, "finish_reason") : json_null());
        ck_assert_mem_eq(json_string_value(text),
                         json_string_value(json_at(choice, "message.content")) + n_bytes[b],
                         json_string_length(text));
        n_bytes[b] += json_string_length(text);
    }
    ck_assert_int_eq((json_int_t)(n_seen[0] + n_seen[1] - 2),
                     json_integer_value(json_at(whole, "usage.completion_tokens")));
}

TEST(usage_counts_a_cached_prompt_once_however_many_choices_it_has) {
#define LONG "{'messages':[{'role':'user','content':'%020d'}],'max_tokens':1,'n':%d}"
    Service *service = (Service *)client_serve_chat(NULL);
    ck_assert(service_cache_prefixes(service, MIB, &(Error){0}));
    json_t *first = json_at(client_post(CHAT, LONG, 7, 1), "usage");
    json_t *again = json_at(client_post(CHAT, LONG, 7, 3), "usage");
    expect_equal(json_at(again, "prompt_tokens"), json_at(first, "prompt_tokens"));
    ck_assert_str_eq(json_text(json_at(first, "prompt_tokens_details")), "{\"cached_tokens\":0}");
    ck_assert_str_eq(json_text(json_at(again, "prompt_tokens_details")), "{\"cached_tokens\":16}");
}

#define ENDLESS "{" HI ",'logit_bias':{'9':100}"

TEST(with_no_limit_an_answer_runs_to_its_end_token_or_the_models_length) {
    const Service *service = client_serve_chat(NULL);
    json_t *reply = client_post(CHAT, ENDLESS "}");
    ck_assert_int_eq(json_integer_value(json_at(reply, "usage.total_tokens")),
                     (json_int_t)arch_max_tokens(&service->models->model->arch));
    ck_assert_str_eq(json_text(json_at(reply, "choices.0.finish_reason")), "\"length\"");
    ck_assert(!json_object_get(reply, "warnings") && !json_object_get(reply, "prompt"));
    reply = client_post(CHAT, "{" HI ",'logit_bias':{'2':100}}");
    ck_assert_str_eq(json_text(json_at(reply, "choices.0.finish_reason")), "\"stop\"");
    ck_assert_str_eq(json_text(json_at(reply, "choices.0.message.content")), "\"\"");
}

TEST_EACH(a_limit_that_was_never_asked_for_is_lowered_and_not_refused, 2) {
    Limits limits = LIMITS_DEFAULT;
    *(row ? &limits.max_tokens : &limits.max_values) = row ? 20 : 2000;
    client_serve_chat(&limits);
    json_t *reply = client_post(CHAT, ENDLESS ",'return':['attention']}");
    EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), "short of the model's length");
    client_expect_error(CHAT, ENDLESS ",'return':['attention'],'max_tokens':40}", 413,
                        row ? "max_tokens" : NULL, row ? "--max-tokens" : "--max-values");
}

TEST(fields_that_ask_for_nothing_change_nothing) {
    client_serve_chat(NULL);
    json_t *full = client_post(
        CHAT, "{" HI ",'seed':1,'max_tokens':4,'user':'u','metadata':{'a':'b'},'store':true,"
              "'service_tier':'auto','safety_identifier':'s','prompt_cache_key':'k','tools':[],"
              "'tool_choice':'auto','parallel_tool_calls':false,'response_format':{'type':'text'},"
              "'modalities':['text'],'audio':null,'verbosity':'medium','logprobs':false,"
              "'prediction':{'type':'content','content':'a'}}");
    expect_equal(json_at(full, "choices"),
                 json_at(client_post(CHAT, "{" HI ",'seed':1,'max_tokens':4}"), "choices"));
    ck_assert(!json_object_get(full, "warnings"));
}

#define TOOLS "'tools':[{'type':'function','function':{'name':'f'}}]"

static const char *const IDLE[][2] = {
    {"'top_logprobs':2", "`top_logprobs` has no effect"},
    {"'stream_options':{'include_usage':true}", "`stream_options` has no effect"},
    {"'select':{'layers':[0]},'logprobs':true", "`select` has no effect"},
    {"'select':{'positions':[0]},'logprobs':true,'top_logprobs':1", "`select` has no effect"},
    {"'offset_unit':'byte'", "`offset_unit` has no effect"},
};

TEST_EACH(a_field_without_effect_is_warned_of_once, COUNT_OF(IDLE)) {
    client_serve_chat(NULL);
    json_t *warnings =
        json_at(client_post(CHAT, "{" HI ",'max_tokens':1,%s}", IDLE[row][0]), "warnings");
    ck_assert_uint_eq(json_array_size(warnings), 1);
    EXPECT_CONTAINS(json_text(warnings), IDLE[row][1]);
}

static const char *const MISTAKES[][3] = {
    {"{}", "messages", "is required"},
    {"{'messages':[]}", "messages", "one or more"},
    {"{'messages':[{'role':'usr','content':'a'}]}", "messages[0].role", "user"},
    {"{'prompt':'a'}", "prompt", "/v1/completions"},
    {"{" HI ",'max_tokens':99}", "max_tokens", "leaves room for"},
    {"{" HI ",'max_completion_tokens':99}", "max_completion_tokens", "leaves room for"},
    {"{" HI "," TOOLS "}", "tools", "\"tool_choice\": \"none\""},
    {"{" HI ",'return':['attention'],'select':{'layers':[99]}}", "select.layers[0]", "layers is"},
    {"{" HI ",'tool_choice':'required'}", "tool_choice", "calls no tools"},
    {"{" HI ",'functions':[{'name':'f'}]}", "functions", "calls no tools"},
    {"{" HI ",'response_format':{'type':'json_object'}}", "response_format", "a format"},
    {"{" HI ",'modalities':['text','audio']}", "modalities", "only text"},
    {"{" HI ",'reasoning_effort':'low'}", "reasoning_effort", "chat_template_kwargs"},
    {"{" HI ",'web_search_options':{}}", "web_search_options", "does not search"},
    {"{" HI ",'moderation':{'model':'m'}}", "moderation", "does not judge"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve_chat(NULL);
    client_expect_error(CHAT, MISTAKES[row][0], 422, MISTAKES[row][1], MISTAKES[row][2]);
}

TEST(a_model_without_a_template_has_no_messages) {
    client_serve("gpt2", NULL);
    client_expect_error(CHAT, "{" HI "}", 422, "messages", "chat template");
    client_expect_error("/v1/forward", "{'text':'a','reduce':{'groups':'messages'}}", 422,
                        "reduce.groups", "needs `messages`");
}
