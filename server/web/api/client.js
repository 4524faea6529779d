/** Calls the public API. Paths are relative, so the page also works under a proxy's prefix. */

/** @import { ApiRequest, Model } from "./types.js" */

const KEY_ITEM = "attnd-key";
/** Characters of recent replies to keep, so that redrawing a view costs no request. */
const CACHE_SIZE = 32e6;

/** @type {Map<string, {reply: any, size: number}>} */
const cache = new Map();
/** @type {{models: Model[], fingerprint: string}} */
let served = { models: [], fingerprint: "" };
let wasRefused = false;

export class ApiError extends Error {
  /**
   * @param {number} status  0 if no reply came.
   * @param {{message: string, code?: string, param?: string | null}} detail
   */
  constructor(status, { message, code, param }) {
    super(message);
    this.status = status;
    this.code = code ?? null;
    this.param = param ?? null;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;

/** Whether the server is known to want a key. */
export const needsKey = () => wasRefused || hasKey();

/** @param {string} key */
export const setKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

/**
 * A handler for a failed connection, whose own error says only "network error".
 * @param {string} message
 * @param {AbortSignal} [signal]
 * @returns {() => never}
 */
const failWith = (message, signal) => () => {
  signal?.throwIfAborted();
  throw new ApiError(0, { message });
};

const CUT = "The connection to the server broke before the end of its reply.";

/**
 * Sends a body as it is, and gives the response whatever its status.
 * @param {string} path
 * @param {string} [body]  Without one, a GET.
 * @param {AbortSignal} [signal]
 */
export async function exchange(path, body, signal) {
  const headers = new Headers(body === undefined ? {} : { "Content-Type": "application/json" });
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY_ITEM)}`);
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(path, { method, headers, body, signal }).catch(
    failWith("The server did not answer. Is it still running?", signal),
  );
  wasRefused ||= response.status === 401;
  return response;
}

/**
 * @param {Response} response
 * @param {AbortSignal} [signal]
 */
export const readText = (response, signal) => response.text().catch(failWith(CUT, signal));

/**
 * @param {ApiRequest} request
 * @param {AbortSignal} [signal]
 */
async function send({ path, body }, signal) {
  const response = await exchange(path, JSON.stringify(body), signal);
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
function store(key, entry) {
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
    const text = await readText(await send(request, signal), signal);
    entry = { reply: JSON.parse(text), size: key.length + text.length };
  }
  store(key, entry);
  signal?.throwIfAborted();
  return entry.reply;
}

/**
 * Asks every time, since the server may have restarted with other models. If so, no earlier reply
 * holds. If not, the list is the same object as before.
 * @param {AbortSignal} [signal]
 * @returns {Promise<Model[]>}
 */
export async function listModels(signal) {
  const text = await readText(await send({ path: "v1/models" }, signal), signal);
  signal?.throwIfAborted();
  const fingerprint = text.replace(/"created": ?\d+/g, "");
  if (fingerprint !== served.fingerprint) {
    cache.clear();
    served = { models: JSON.parse(text).data, fingerprint };
  }
  return served.models;
}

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
  for (let chunk; (chunk = await reader?.read().catch(failWith(CUT, signal))) && !chunk.done;) {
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
  throw new ApiError(0, { message: CUT });
}
