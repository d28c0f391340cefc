// Shows the view that the address names.

/** @import { Overview, View } from "./types.js" */
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { onKey } from "./keyboard.js";
import { masthead } from "./masthead.js";
import { failure, notice } from "./notices.js";
import { currentRoute, link } from "./route.js";
import { entityView } from "./views/entity.js";
import { entryView } from "./views/entry.js";
import { streamsView } from "./views/streams.js";
import { trailView } from "./views/trail.js";
import { verificationView } from "./views/verification.js";

/** @type {Map<string, View>} */
const VIEWS = new Map(
  Object.entries({
    trail: trailView,
    entity: entityView,
    entry: entryView,
    verification: verificationView,
    streams: streamsView,
  }),
);

const header = /** @type {HTMLElement} */ (document.getElementById("masthead"));
const page = /** @type {HTMLElement} */ (document.getElementById("page"));
let latestVisit = 0;

async function show() {
  const visit = ++latestVisit;
  page.ariaBusy = "true";
  /** @type {Overview | undefined} */
  let overview;
  let content;
  try {
    overview = await get("");
    content = await render(/** @type {Overview} */ (overview));
  } catch (error) {
    content = failure(error);
  }
  // A slow answer must not replace a later page.
  if (visit !== latestVisit) return;
  fill(header, masthead(overview));
  fill(page, content);
  page.ariaBusy = "false";
  document.title = [page.querySelector("h1")?.textContent, "lastevent"].filter(Boolean).join(" · ");
  scrollTo(0, 0);
  const start = page.querySelector("[data-focus]");
  (start instanceof HTMLElement ? start : page).focus({ preventScroll: true });
  start?.closest("article")?.scrollIntoView({ block: "nearest" });
  document.dispatchEvent(new Event("pageshown"));
}

/** @param {Overview} overview */
function render({ collections }) {
  const { view, query } = currentRoute();
  const first = collections[0];
  if (!first)
    return notice("No trail to read", "No collection in the server's config is both audited and open to you.");
  const collection = query.collection ? collections.find(({ name }) => name === query.collection) : first;
  const open = VIEWS.get(view);
  if (!collection || !open) {
    const home = h("a", { href: link("trail", { collection: first.name }) }, `Open the trail of ${first.name}`);
    return notice(
      "Not found",
      "This address names a page or a collection that does not exist, or that you may not audit.",
      home,
    );
  }
  // A shared address must mean the same to someone whose first collection is another.
  history.replaceState(null, "", link(view, { ...query, collection: collection.name }));
  return open(collection, query);
}

addEventListener("hashchange", show);
addEventListener("keydown", onKey);
fill(header, masthead());
show();
