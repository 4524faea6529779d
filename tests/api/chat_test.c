/* `messages`: transformers' prompts and tokens, where templates come from, and mistakes. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define HI "{'role':'user','content':'hi'}"

static void copy_model(const char *name) {
    Path folder = path_join(FIXTURE_MODELS, name);
    temp_folder_copy_model(folder.text, "{}");
    temp_folder_copy(folder.text, "tokenizer.json");
}

static void serve_chat_model(void) {
    copy_model("llama");
    temp_folder_copy("tests/fixtures/chat", "chat_template.jinja");
    temp_folder_write_text("tokenizer_config.json",
                           "{\"bos_token\": \"<s>\", \"eos_token\": {\"content\": \"</s>\"}}");
    client_serve_temp_folder();
}

static const char *prompt_for(const char *messages, const char *more) {
    json_t *reply = client_post("/v1/tokenize", "{'messages':[%s]%s}", messages, more);
    return json_string_value(json_at(reply, "prompt"));
}

static bool can_chat(void) {
    return json_is_true(json_at(client_send("/v1/models/m", NULL).json, "chat"));
}

TEST(matches_transformers) {
    serve_chat_model();
    ck_assert(can_chat());
    client_run_cases("tests/fixtures/chat/cases.json");
}

TEST(takes_what_clients_send) {
    serve_chat_model();
    ck_assert_str_eq(prompt_for("{'role':'user','content':[{'type':'text','text':'h'},"
                                "{'type':'text','text':'i'}]},"
                                "{'role':'assistant','content':'a','tool_calls':null,'audio':null}",
                                ""),
                     prompt_for(HI ",{'role':'assistant','content':'a'}", ""));
}

TEST(streams_the_prompt) {
    serve_chat_model();
    Answer answer = client_send("/v1/generate", "{\"messages\":[{\"role\":\"user\",\"content\":"
                                                "\"hi\"}],\"max_new_tokens\":2,\"stream\":true}");
    EXPECT_CONTAINS(answer.body.data, "\"prompt\":\"<s>u:hi</s>\\na:\"");
}

/* T5's vocabulary has </s> as a piece, which its Unigram model would find with no help. */
TEST(keeps_a_special_piece_as_text) {
    copy_model("t5");
    temp_folder_write_text("chat_template.jinja", "{{ messages[0].content }}</s>");
    client_serve_temp_folder();
    json_t *ids = json_at(
        client_post("/v1/tokenize", "{'messages':[{'role':'user','content':'a</s> </s></'}]}"),
        "tokens.0");
    for (size_t i = 0; i < json_array_size(ids); i++)
        ck_assert_int_eq(json_integer_value(json_array_get(ids, i)) == 1,
                         i + 1 == json_array_size(ids));
}

TEST(lets_a_role_make_a_special_token) {
    copy_model("llama");
    temp_folder_write_text("chat_template.jinja", "<{{ messages[0].role[0] }}>");
    client_serve_temp_folder();
    json_t *reply = client_post("/v1/tokenize", "{'messages':[{'role':'system','content':''}]}");
    ck_assert_str_eq(json_text(json_at(reply, "tokens")), "[[1]]");
}

#define NAMED \
    "[{\"name\":\"tool_use\",\"template\":\"t\"},{\"name\":\"default\",\"template\":\"d\"}]"

static const struct {
    const char *settings, *file, *text;
    const char *usual, *with_tools;
} PLACES[] = {
    {"{\"chat_template\":\"c\"}", NULL, NULL, "c", "c"},
    {"{\"chat_template\":" NAMED "}", NULL, NULL, "d", "t"},
    {"{\"chat_template\":" NAMED "}", "chat_template.jinja", "f\n", "f", "f"},
    {"{}", "chat_template.jinja", "\xEF\xBB\xBF{% if 1 %}\r\nf\r\ng{% endif %}\r\n", "f\ng",
     "f\ng"},
    {"{}", "chat_template.json", "{\"chat_template\":\"p\"}", "p", "p"},
    {"{\"chat_template\":\"c\"}", "chat_template.json", "{\"chat_template\":\"p\"}", "c", "c"},
    {"{\"chat_template\":\"c\"}", "additional_chat_templates/default.jinja", "a", "a", "a"},
    {"{\"chat_template\":\"{{ image_token }}{{ pad_token }}\",\"image_token\":\"<unk>\"}", NULL,
     NULL, "<unk>", "<unk>"},
};

TEST_EACH(finds_the_template, COUNT_OF(PLACES)) {
    copy_model("llama");
    ck_assert_int_eq(mkdir(temp_folder_path("additional_chat_templates").text, 0700), 0);
    temp_folder_write_text("tokenizer_config.json", PLACES[row].settings);
    if (PLACES[row].file)
        temp_folder_write_text(PLACES[row].file, PLACES[row].text);
    client_serve_temp_folder();
    ck_assert_str_eq(prompt_for(HI, ""), PLACES[row].usual);
    ck_assert_str_eq(prompt_for(HI, ",'tools':[{}]"), PLACES[row].with_tools);
}

static const char *const UNUSABLE[][2] = {
    {"{}", "this model has none"},
    {"{\"chat_template\":\"a\\n{% call m() %}\"}", "line 2: the tag `call` is not implemented."},
    {"{\"chat_template\":\"{% if %}\"}", "(tokenizer_config.json), which cannot be used: line 1"},
    {"{\"chat_template\":[{\"name\":\"rag\",\"template\":\"r\"}]}", "named \"default\""},
    {"{\"chat_template\":5}", "must be a string"},
};

TEST_EACH(serves_the_rest_without_a_template, COUNT_OF(UNUSABLE)) {
    copy_model("llama");
    temp_folder_write_text("tokenizer_config.json", UNUSABLE[row][0]);
    client_serve_temp_folder();
    ck_assert(!can_chat());
    client_expect_error("/v1/generate", "{'messages':[" HI "]}", 422, "messages", UNUSABLE[row][1]);
    client_post("/v1/generate", "{'text':'the','max_new_tokens':1}");
}

#define TEN(text) text text text text text text text text text text

static const char *const MISTAKES[][3] = {
    {"'messages':[]", "messages", "one or more messages"},
    {"'messages':'hi'", "messages", "one or more messages"},
    {"'messages':" HI, "messages", "is an object"},
    {"'messages':['hi']", "messages[0]", "must be a message"},
    {"'messages':[[" HI "],[]]", "messages[1]", "an empty list"},
    {"'messages':[{'content':'hi'}]", "messages[0].role", "is required"},
    {"'messages':[{'role':'User','content':'hi'}]", "messages[0].role", "user"},
    {"'messages':[{'role':'user\\u0000','content':'hi'}]", "messages[0].role", "Remove it"},
    {"'messages':[{'role':'user','text':'hi'}]", "messages[0].content", "is required"},
    {"'messages':[{'role':'user','content':5}]", "messages[0].content", "a string, or a list"},
    {"'messages':[{'role':'user','content':['hi']}]", "messages[0].content[0]", "`type`"},
    {"'messages':[{'role':'user','content':[{'type':'text'}]}]", "messages[0].content[0].text",
     "a string"},
    {"'messages':[{'role':'user','content':[{'type':'image_url','image_url':{}}]}]",
     "messages[0].content[0].type", "\"image_url\""},
    {"'messages':[{'role':'user','content':'a','images':['x']}]", "messages[0].images",
     "only text"},
    {"'messages':[" HI ",{'role':'system','content':'a'}]", "messages",
     "refuses these `messages`: A system message must come first."},
    {"'messages':[{'role':'user','tool_calls':[{}],'content':null},"
     "{'role':'assistant','tool_calls':[{}]}],'continue_final_message':true",
     "messages[1].content", "`continue_final_message`"},
    {"'messages':[{'role':'tool','content':'a'}],'continue_final_message':true",
     "continue_final_message", "leaves the last message out"},
    {"'messages':[" HI "],'continue_final_message':true,'add_generation_prompt':true",
     "continue_final_message", "only one"},
    {"'messages':[" HI "],'chat_template_kwargs':{'eos_token':1}", "messages",
     "(chat_template.jinja) failed on these `messages`: line 7: `+` cannot take"},
    {"'messages':[" HI "],'chat_template_kwargs':{'tools':[]}", "chat_template_kwargs.tools",
     "Move it"},
    {"'messages':[" HI "],'chat_template_kwargs':[]", "chat_template_kwargs", "an object"},
    {"'messages':[" HI "],'tools':['f']", "tools[0]", "an object"},
    {"'messages':[" HI "],'tools':[{'most':18446744073709551615}]", NULL, "beside `messages`"},
    {"'messages':[" HI "],'text':'a'", "messages", "a second input"},
    {"'messages':[" HI "],'text_pair':'a'", "text_pair", "cannot go with `messages`"},
};

TEST(explains_mistakes) {
    static const char *const routes[] = {"/v1/tokenize", "/v1/forward", "/v1/generate"};
    serve_chat_model();
    for (size_t i = 0; i < COUNT_OF(MISTAKES) * COUNT_OF(routes); i++) {
        const char *const *mistake = MISTAKES[i / COUNT_OF(routes)];
        char body[512];
        snprintf(body, sizeof body, "{%s}", mistake[0]);
        client_expect_error(routes[i % COUNT_OF(routes)], body, 422, mistake[1], mistake[2]);
    }
    client_expect_error("/v1/generate", "{'messages':[" TEN(HI "," HI ",") HI "]}", 422, "messages",
                        "this model takes at most 64. Shorten it.");
}

static const char *const IDLE[][2] = {
    {"'messages':[" HI ",{'role':'tool','content':'a'}]", "message 1, whose role is \\\"tool\\\""},
    {"'messages':[" HI "],'chat_template_kwargs':{'opening':'','mood':1}", "kwargs`: mood."},
    {"'messages':[" HI "],'add_special_tokens':true", "writes its own"},
    {"'text':'a','tools':[]", "`tools` has no effect without `messages`"},
    {"'text':'a','continue_final_message':true", "without `messages`"},
};

TEST(warns_of_what_has_no_effect) {
    serve_chat_model();
    for (size_t i = 0; i < COUNT_OF(IDLE); i++) {
        json_t *reply = client_post(i % 2 ? "/v1/tokenize" : "/v1/forward", "{%s}", IDLE[i][0]);
        EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), IDLE[i][1]);
    }
    json_t *reply = client_post("/v1/forward", "{'messages':[{'role':'user','content':' '}]}");
    ck_assert_ptr_null(json_object_get(reply, "warnings"));
}
