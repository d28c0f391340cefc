// Calls to the history API.

/** @import { Collection, Query } from "./types.js" */
import { queryString } from "./route.js";

/** Kept for this tab only, and sent nowhere but in a header. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (/** @type {string} */ secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} path below `/v1` @param {Query} query */
export async function request(path, query) {
  const secret = token.get();
  const headers = secret ? { Authorization: `Bearer ${secret}` } : undefined;
  const response = await fetch(`v1${path}${queryString(query)}`, { headers }).catch(() => {
    throw new ApiError(0, "Check your connection, and that lastevent serve is running");
  });
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `The answer had status ${response.status}`);
}

/** @template T @param {string} path below `/v1` @param {Query} query @returns {Promise<T>} */
export async function get(path, query = {}) {
  const text = await (await request(path, query)).text();
  return /** @type {T} */ (JSON.parse(text, keepDigits));
}

/** @param {string} _key @param {unknown} value @param {{ source: string }} context */
function keepDigits(_key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
}

/** @param {Collection} collection @param {string} rest */
export function pathIn(collection, rest) {
  return `/${encodeURIComponent(collection.name)}/${rest}`;
}

/** @param {Collection} collection @param {string} id @param {string} rest */
export function entityPath(collection, id, rest) {
  // A browser resolves "." and ".." even when they are percent-encoded; the quoted form means the same id.
  const segment = id === "." || id === ".." ? JSON.stringify(id) : id;
  return pathIn(collection, `entities/${encodeURIComponent(segment)}/${rest}`);
}
