// Stored values, always as text.

/** @import { Change, Child, Json } from "./types.js" */
import { button, fill, h, row, table } from "./dom.js";
import { count } from "./format.js";

const SHOWN_CHARACTERS = 240;
const SHOWN_ROWS = 40;

/** @param {Json | undefined} value @returns {value is { [key: string]: Json }} */
export function isDocument(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/** @param {Json} value */
export function plainText(value) {
  return typeof value === "string" && value.trim() ? value : JSON.stringify(value);
}

/** A string as it is, and anything else as JSON in another face, so that "7" differs from 7. @param {Json | undefined} value */
export function valueText(value, limit = SHOWN_CHARACTERS) {
  if (value === undefined) return h("span", { class: "faint absent" }, "not set");
  const text = plainText(value);
  const element = h("bdi", { class: text === value ? "value" : "value literal" }, text.slice(0, limit));
  if (text.length > limit) {
    element.append(
      "… ",
      button(`Show ${count(text.length, "character")}`, () => fill(element, text), "quiet"),
    );
  }
  return element;
}

/**
 * A document's fields by JSON Pointer. An array is one field.
 * @param {Json} value
 * @returns {{ path: string, value: Json }[]}
 */
export function leaves(value, path = "") {
  if (!isDocument(value) || !Object.keys(value).length) return [{ path, value }];
  const step = (/** @type {string} */ key) => key.replaceAll("~", "~0").replaceAll("/", "~1");
  return Object.entries(value).flatMap(([key, inner]) => leaves(inner, `${path}/${step(key)}`));
}

/** @param {string} path */
export function pathText(path) {
  return h("code", { class: "path" }, path);
}

/**
 * A table that holds back all but its first rows, since one entry can change a million fields.
 * @template T
 * @param {string} className @param {string[]} headings @param {T[]} items @param {(item: T) => Child} rowOf
 */
export function longTable(className, headings, items, rowOf) {
  const holder = h("div");
  const show = (/** @type {number} */ shown) => {
    const more =
      items.length > shown && button(`Show more of ${count(items.length, "field")}`, () => show(shown * 5), "quiet");
    fill(holder, table(className, headings, items.slice(0, shown).map(rowOf)), more);
  };
  show(SHOWN_ROWS);
  return holder;
}

/** @param {Json} document @param {string} heading */
export function fieldTable(document, heading) {
  return longTable("fields", ["Field", heading], leaves(document), ({ path, value }) =>
    row({}, pathText(path), valueText(value)),
  );
}

/** Old and new values side by side. @param {Change[]} changes */
export function changeTable(changes) {
  const byField = changes.flatMap((change) =>
    change.op === "add" ? leaves(change.value ?? null, change.path).map((leaf) => ({ ...change, ...leaf })) : [change],
  );
  return longTable("fields", ["Field", "Before", "After"], byField, (change) =>
    row({}, pathText(change.path), marked("del", change.old), marked("ins", change.value)),
  );
}

/** @param {"del" | "ins"} tag @param {Json | undefined} value @param {number} [limit] */
export function marked(tag, value, limit) {
  return value === undefined ? valueText(value) : h(tag, {}, valueText(value, limit));
}
