// An entity's timeline, beside its state at a chosen point.

/** @import { Entry, Page, Query, View } from "../types.js" */
import { entityPath, get, pathIn } from "../api.js";
import { append, fill, h } from "../dom.js";
import { headingWithExports } from "../download.js";
import { entryCard } from "../entry.js";
import { pager } from "../paging.js";
import { link } from "../route.js";
import { plainText } from "../values.js";
import { statePanel } from "./state.js";

/** @type {View} */
export async function entityView(collection, { id = "", position, version, knownAt, effectiveAt }) {
  const path = entityPath(collection, id, "history");
  /** @type {Page} */
  const first = await get(path);
  const own = first.items.find((entry) => entry.entityKey !== null);
  const linkTo = (/** @type {number} */ position) => link("entity", { id, position });
  const cardOf = (/** @type {Entry} */ entry) => entryCard(entry, linkTo);

  const timeline = h("div", { class: "timeline" });
  const pinned = h("div", { class: "pinned" });
  const more = pager(first, path, {}, (entries) => append(timeline, entries.map(cardOf)));
  const aside = h("aside", { class: "card state" });
  let latestChoice = 0;

  /** Shows the state at a point, and returns the link of the entry that it rests on. @param {Query} point */
  async function choose(point) {
    const choice = ++latestChoice;
    const panel = await statePanel(collection, id, point, move);
    const chosen = Object.values(point).some(Boolean) ? Number(point.position ?? panel.position) : 0;
    const listed = timeline.querySelector(`[data-position="${chosen}"]`);
    // An entry beyond the loaded pages goes on top: the pages between could be thousands.
    const older = chosen && !listed ? await get(pathIn(collection, `entries/${chosen}`)).catch(() => null) : null;
    if (choice !== latestChoice) return;
    const card = listed ?? (older && own && older.entityKey === own.entityKey ? cardOf(older) : null);
    fill(pinned, card && !listed && [h("h2", {}, "The chosen entry, from further back"), card]);
    fill(aside, panel.content);
    timeline.querySelector("[aria-current]")?.removeAttribute("aria-current");
    card?.setAttribute("aria-current", "true");
    return card?.querySelector("a");
  }

  /** Changes the point in place, which keeps the scroll position and the loaded pages. @param {Query} point */
  async function move(point) {
    history.pushState(null, "", link("entity", { id, ...point }));
    const chosen = await choose(point);
    (chosen ?? aside.querySelector("input"))?.focus({ preventScroll: true });
    chosen?.closest("article")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Event} event */
  function onClick(event) {
    const href = event.target instanceof Element ? (event.target.closest("a")?.hash ?? "") : "";
    const position = Number(new URLSearchParams(href).get("position"));
    const opensElsewhere = event instanceof MouseEvent && (event.ctrlKey || event.metaKey || event.shiftKey);
    if (href !== linkTo(position) || opensElsewhere) return;
    event.preventDefault();
    move({ position });
  }

  (await choose({ position, version, knownAt, effectiveAt }))?.setAttribute("data-focus", "true");
  const title = h(
    "h1",
    {},
    h("span", { class: "faint" }, `${collection.entity} `),
    h("bdi", {}, own ? plainText(own.entityId) : id),
  );
  return h(
    "div",
    {},
    headingWithExports(title, collection, { entity: id }),
    h(
      "div",
      { class: "entity", click: onClick },
      h("section", { "aria-label": "Timeline" }, pinned, timeline, more),
      aside,
    ),
  );
}
