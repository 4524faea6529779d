// Asks a server what test_openai.py asks it, through OpenAI's Node client, and prints the answers.
// usage: node client.mjs BASE_URL KEY MODEL INPUT_AS_JSON
import OpenAI from "openai";

const [baseURL, apiKey, model, inputJson] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });
const input = JSON.parse(inputJson);

const names = [];
for await (const entry of client.models.list()) names.push(entry.id);
const refusal = await client.embeddings.create({ model: "absent", input }).catch((error) => error);

console.log(
  JSON.stringify({
    default: await client.embeddings.create({ model, input }),
    float: await client.embeddings.create({ model, input, encoding_format: "float" }),
    names,
    retrieved: await client.models.retrieve(model),
    refusal: { kind: refusal.constructor.name, param: refusal.param },
  }),
);
