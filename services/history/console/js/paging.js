/** @import { Entry, Page, Query } from "./types.js" */
import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { failure } from "./notices.js";

/**
 * Hands `first` to `show`, and returns the control that fetches the pages after it.
 * @param {Page} first @param {string} path @param {Query} query @param {(entries: Entry[]) => void} show
 */
export function pager(first, path, query, show) {
  const control = h("div", { class: "pager" });

  /** @param {Page} page */
  function accept({ items, next }) {
    show(items);
    // A search that examined its share of entries can come back empty before the end.
    fill(
      control,
      next && button(items.length ? "Show older entries" : "Nothing yet: search further back", () => load(next)),
    );
  }

  /** @param {string} after */
  async function load(after) {
    fill(control, h("span", { class: "faint", role: "status" }, "Loading…"));
    await get(path, { ...query, after }).then(accept, (error) =>
      fill(
        control,
        failure(error, () => load(after)),
      ),
    );
    control.querySelector("button")?.focus({ preventScroll: true });
  }

  accept(first);
  return control;
}
