// One entry by its position.

/** @import { Entry, View } from "../types.js" */
import { get, pathIn } from "../api.js";
import { h } from "../dom.js";
import { entryCard } from "../entry.js";
import { entryLink, link } from "../route.js";
import { plainText } from "../values.js";

/** @type {View} */
export async function entryView(collection, query) {
  /** @type {Entry} */
  const entry = await get(pathIn(collection, `entries/${Number(query.position)}`));
  const timeline =
    entry.entityKey !== null && h("a", { href: entryLink(entry) }, `Timeline of ${plainText(entry.entityId)}`);
  return h(
    "div",
    { class: "narrow" },
    h("div", { class: "heading" }, h("h1", {}, `Entry ${entry.position}`), timeline),
    entryCard(entry, (position) => link("entry", { position })),
  );
}
