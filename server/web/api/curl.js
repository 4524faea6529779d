/** Spells a request as a shell command. */
import { hasKey } from "./client.js";

/** @import { ApiRequest } from "./types.js" */

/** @param {string} text */
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * The command asks for plain JSON, which reads better in a terminal than base64.
 * @param {ApiRequest} request
 */
export function curlCommand({ path, body }) {
  const parts = [`curl ${body?.stream ? "-N " : ""}${quote(new URL(path, location.href).href)}`];
  if (hasKey()) parts.push('-H "Authorization: Bearer $ATTND_API_KEY"');
  if (body) {
    parts.push(`-d ${quote(JSON.stringify({ ...body, encoding: undefined, dtype: undefined }))}`);
  }
  return parts.join(" \\\n  ");
}
