// Asks a server what test_openai_chat.py asks it, through OpenAI's Node client, and prints the answers.
// usage: node chat.mjs BASE_URL TASK_AS_JSON
import OpenAI from "openai";

const [baseURL, taskJson] = process.argv.slice(2);
const { completions } = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 0 }).chat;
const { request, extra, mistakes } = JSON.parse(taskJson);

const refusals = [];
for (const fields of mistakes) {
  for (const stream of [false, true]) {
    const error = await completions.create({ ...request, ...fields, stream }).catch((e) => e);
    refusals.push([error.constructor.name, error.param, error.message]);
  }
}

console.log(
  JSON.stringify({
    whole: await completions.create({ ...request, ...extra }),
    streamed: await completions
      .stream({ ...request, stream_options: { include_usage: true } })
      .finalChatCompletion(),
    refusals,
  }),
);
