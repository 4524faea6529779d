/* Any chat template is refused with a message, or makes valid text of a conversation. */
#include "core/chat/chat.h"
#include "tests/fuzz/support/fuzz.h"

static const char REQUEST[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" Sé </s>\\n\"},"
    "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"a,b 😀\"}]},"
    "{\"role\": \"assistant\", \"content\": null, \"tool_calls\": [{\"function\": {\"name\": \"f\","
    "\"arguments\": {\"x\": [1, 2.5, true]}}}]}, {\"role\": \"tool\", \"content\": \"ß\\u0001\"}],"
    "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {}}}],"
    "\"variables\": {\"s\": \"é a,b\\n\", \"n\": 7, \"xs\": [3, 1, 2], \"d\": {\"b\": 1},"
    "\"words\": [\"b\", \"A\"], \"people\": [{\"name\": \"Zoe\", \"age\": 30}, {}]}}";

static void check(Run *run, const Tokenizer *tokenizer, const ChatPrompt *prompt) {
    require(utf8_is_valid(prompt->text));
    for (size_t i = 0; i < prompt->n_messages; i++) {
        Range range = prompt->contents[i];
        require(range.start <= range.end && range.end <= prompt->text.size);
        require(utf8_is_valid(text_slice(prompt->text, range.start, range.end)));
    }
    tokenizer_encode(run, tokenizer, prompt->text, NULL,
                     &(EncodeOptions){.is_quoted = prompt->is_quoted}, &(Encoding){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Tokenizer *tokenizer;
    static json_t *request;
    if (!tokenizer) {
        tokenizer = tokenizer_load("tests/fixtures/models/t5", &(Error){0});
        request = json_loads(REQUEST, 0, NULL);
        require(tokenizer && request);
    }
    Run run; /* with less room than the template's own bounds, for more tries a second */
    run_start(&run, &(RunOptions){.max_memory = 1 << 22, .timeout = 0.1});
    Chat *chat = chat_parse((Text){(const char *)data, size}, "fuzzed", &run.error);
    Conversation conversation = {
        json_object_get(request, "messages"), json_object_get(request, "tools"),
        json_object_get(request, "variables"), .adds_generation_prompt = size % 2,
        .continues_final_message = size % 4 == 0};
    ChatPrompt prompt;
    if (chat && chat_render(&run, &chat->usual, tokenizer, &conversation, &prompt))
        check(&run, tokenizer, &prompt);
    require(run_ok(&run) || (run.error.kind != ERROR_INTERNAL && run.error.message[0]));
    chat_free(chat);
    run_finish(&run);
    return 0;
}
