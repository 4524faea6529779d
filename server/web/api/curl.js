/** Spells a request as a shell command. */
import { needsKey } from "./client.js";

/** @param {string} text */
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * @param {string} path
 * @param {string} [body]
 */
export function curlCommand(path, body) {
  const isStream = /"stream":\s*true/.test(body ?? "");
  const parts = [
    `curl ${isStream ? "-N " : ""}${quote(new URL(path, location.href).href)}`,
    needsKey() && '-H "Authorization: Bearer $ATTND_API_KEY"',
    body !== undefined && `-d ${quote(body)}`,
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}
