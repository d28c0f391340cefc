/** @import { Collection, Query } from "./types.js" */
import { pathIn, request } from "./api.js";
import { button, fill, h } from "./dom.js";
import { failure } from "./notices.js";

/** Long enough for the browser to have begun saving. */
const KEEP_BLOB_MS = 60_000;

/**
 * A button that saves an export. A plain link could not carry the token.
 * @param {string} label @param {Collection} collection @param {Query & { format: string }} query @param {Element} errors
 */
export function exportButton(label, collection, query, errors) {
  const control = button(label, save);
  async function save() {
    control.disabled = true;
    fill(errors);
    try {
      const href = URL.createObjectURL(await (await request(pathIn(collection, "export"), query)).blob());
      h("a", { href, download: `${collection.name}.${query.format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEEP_BLOB_MS);
    } catch (error) {
      fill(errors, failure(error, save));
    }
    control.disabled = false;
  }
  return control;
}

/** A page's heading with its exports. @param {Node} heading @param {Collection} collection @param {Query} filters */
export function headingWithExports(heading, collection, filters) {
  const errors = h("div");
  const csv = exportButton("Export CSV", collection, { ...filters, format: "csv" }, errors);
  const lines = exportButton("Export JSON Lines", collection, { ...filters, format: "jsonl" }, errors);
  return [h("div", { class: "heading" }, heading, h("div", { class: "push actions" }, csv, lines)), errors];
}
