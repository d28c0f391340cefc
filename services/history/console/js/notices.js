// What stands in for content: empty states, errors and the token prompt.

/** @import { Child } from "./types.js" */
import { ApiError, token } from "./api.js";
import { button, form, h, labelled } from "./dom.js";
import { sentence } from "./format.js";
import { reload } from "./route.js";

/** @type {Record<number, string>} */
const TITLES = {
  0: "The server did not answer",
  400: "That request cannot be answered",
  403: "You may not see this",
  404: "Not found",
  429: "The server is busy",
  503: "The database is unavailable",
};

/** @param {string} title @param {Child} text @param {Child[]} actions */
export function notice(title, text, ...actions) {
  return h("div", { class: "notice" }, h("h2", {}, title), h("p", {}, text), actions);
}

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry = reload) {
  const status = error instanceof ApiError ? error.status : 500;
  if (status === 401) return tokenPrompt();
  const detail = sentence(error instanceof Error ? error.message : String(error));
  const mayPass = status === 0 || status >= 429;
  const box = notice(TITLES[status] ?? "Something failed", detail, mayPass && button("Try again", retry));
  return h("div", { class: "failure", role: "alert" }, box);
}

function tokenPrompt() {
  const secret = h("input", {
    name: "secret",
    type: "password",
    required: true,
    autocomplete: "off",
    // All that a header can carry.
    pattern: "[ -~]+",
    "data-focus": true,
  });
  const signIn = () => {
    token.set(secret.value.trim());
    reload();
  };
  return notice(
    "Sign in to read the trail",
    "Paste a token that has the audit right. It stays in this tab until you close it.",
    form("sign-in", signIn, labelled("Token", secret), h("button", { class: "primary" }, "Sign in")),
    token.get() && h("p", { class: "bad-text", role: "alert" }, "The server did not accept that token."),
  );
}
