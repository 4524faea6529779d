/** Calls the public API. Paths are relative, so the page also works under a proxy's prefix. */

/** @import { ApiRequest } from "./types.js" */

const KEY_ITEM = "attnd-key";
/** Characters of recent replies to keep, so that redrawing a view costs no request. */
const CACHE_SIZE = 32e6;

/** @type {Map<string, {reply: any, size: number}>} */
const cache = new Map();

export class ApiError extends Error {
  /**
   * @param {number} status  0 if no reply came.
   * @param {{message: string, param?: string | null}} detail
   */
  constructor(status, { message, param }) {
    super(message);
    this.status = status;
    this.param = param ?? null;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;

/** @param {string} key */
export const setKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

/**
 * @param {ApiRequest} request
 * @param {AbortSignal} [signal]
 */
async function send({ path, body }, signal) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY_ITEM)}`);
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal }).catch(
    () => {
      signal?.throwIfAborted();
      throw new ApiError(0, { message: "The server did not answer. Is it still running?" });
    },
  );
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const reply = await response.json().catch(() => null);
  const message = `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, reply?.error ?? { message });
}

/**
 * @param {string} key
 * @param {{reply: any, size: number}} entry
 */
function remember(key, entry) {
  cache.delete(key);
  cache.set(key, entry);
  let total = [...cache.values()].reduce((sum, { size }) => sum + size, 0);
  for (const [oldest, { size }] of cache) {
    if (total <= CACHE_SIZE) break;
    cache.delete(oldest);
    total -= size;
  }
}

/**
 * The reply is shared with later callers, so it must not be changed.
 * @param {ApiRequest} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(request, signal) {
  const key = JSON.stringify(request);
  let entry = cache.get(key);
  if (!entry) {
    const text = await (await send(request, signal)).text();
    entry = { reply: JSON.parse(text), size: key.length + text.length };
  }
  remember(key, entry);
  signal?.throwIfAborted();
  return entry.reply;
}

/**
 * Asks the server even if the reply is known.
 * @param {ApiRequest} request
 */
export const callAfresh = async (request) => (await send(request)).json();

/** @param {string} path */
export const get = (path) => call({ path });

/**
 * Yields each server-sent event. EventSource can send neither a body nor a key.
 * @param {ApiRequest} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* stream(request, signal) {
  const response = await send(request, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = await reader?.read()) && !chunk.done;) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((text) => text.startsWith("data:"))) {
      signal.throwIfAborted();
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new ApiError(response.status, event.error);
      yield event;
    }
  }
  throw new ApiError(0, { message: "The server closed the stream before its end." });
}
