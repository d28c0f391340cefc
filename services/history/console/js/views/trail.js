// Search: filters, activity and the entries that match.

/** @import { Activity, Collection, Entry, Page, Query, View } from "../types.js" */
import { get, pathIn } from "../api.js";
import { activityChart } from "../chart.js";
import { append, form, h, labelled, row, select, table, textInput } from "../dom.js";
import { headingWithExports } from "../download.js";
import { actorOf, correctionLinks, explanation, toneOf, typeOf } from "../entry.js";
import { count, parseTime, timeOf, timeText } from "../format.js";
import { failure, notice } from "../notices.js";
import { pager } from "../paging.js";
import { entryLink, go, link } from "../route.js";
import { marked, pathText, plainText, valueText } from "../values.js";

const FILTERS = ["entity", "actor", "type", "path", "operation", "from", "to"];
const OPERATIONS = ["insert", "update", "delete", "baseline", "gap", "erasure", "anchor"];
const BUCKETS = 96;
const SHOWN_CHANGES = 3;
const SHOWN_CHARACTERS = 80;

/** @type {View} */
export async function trailView(collection, query) {
  const filters = Object.fromEntries(Object.entries(query).filter(([name, value]) => FILTERS.includes(name) && value));
  return h(
    "div",
    {},
    headingWithExports(h("h1", {}, `Trail of ${collection.name}`), collection, filters),
    filterForm(filters),
    await results(collection, filters).catch(failure),
  );
}

/** @param {Record<string, string>} filters */
function filterForm(filters) {
  /** @param {Record<string, string>} fields */
  function search({ path, from, to, ...rest }) {
    const pointer = !path || path.startsWith("/") ? path : `/${path}`;
    go(link("trail", { ...rest, path: pointer, from: parseTime(from), to: parseTime(to) }));
  }
  /** @type {[string, string][]} */
  const operations = OPERATIONS.map((name) => [name, name]);
  const element = form(
    "filters",
    search,
    labelled("Entity", textInput("entity", filters.entity, "Any id")),
    labelled("Actor", textInput("actor", filters.actor, "Anyone")),
    labelled("Event type", textInput("type", filters.type, "Any type")),
    labelled("Changed field", textInput("path", filters.path, "/path/to/field")),
    labelled("Operation", select({ name: "operation" }, [["", "Any"], ...operations], filters.operation)),
    labelled("From", textInput("from", timeText(filters.from ?? ""), "YYYY-MM-DD hh:mm")),
    labelled("Before", textInput("to", timeText(filters.to ?? ""), "YYYY-MM-DD hh:mm")),
    h("button", { class: "primary" }, "Search"),
    Object.keys(filters).length > 0 && h("a", { href: link("trail") }, "Clear"),
  );
  element.role = "search";
  return element;
}

/** @param {Collection} collection @param {Query} filters */
async function results(collection, filters) {
  const path = pathIn(collection, "entries");
  /** @type {Page} */
  const first = await get(path, filters);
  if (!first.items.length && !first.next) {
    return Object.keys(filters).length
      ? notice(
          "No entry matches",
          "Filters match exactly, upper and lower case included.",
          h("a", { href: link("trail") }, "Clear the filters"),
        )
      : notice(
          "The trail is empty",
          "Entries appear once the audit worker runs and a document changes.",
          h("a", { href: link("streams") }, "Check the streams"),
        );
  }

  // Counting takes longer than listing, so the list does not wait for it.
  const chart = h("div", { class: "card chart", "aria-busy": true });
  get(pathIn(collection, "activity"), { ...filters, buckets: BUCKETS })
    .then((/** @type {Activity} */ activity) => activityChart(activity, filters), failure)
    .then((loaded) => chart.replaceWith(loaded));

  const list = table("list entries", ["Entry", "Recorded", "Entity", "Event", "Actor", "Changes"], []);
  const more = pager(first, path, filters, (entries) => append(list.tBodies[0] ?? list, entries.map(entryRow)));
  return [chart, h("div", { class: "card scrolls" }, list), more];
}

/** @param {Entry} entry */
function entryRow(entry) {
  const { entityKey, entityId, position } = entry;
  const entity =
    entityKey === null
      ? h("span", { class: "faint absent" }, "all")
      : h("a", { href: link("entity", { id: entityKey }) }, h("bdi", {}, plainText(entityId)));
  return row(
    { class: toneOf(entry) },
    h("a", { class: "position", href: entryLink(entry), "data-step": true }, `#${position}`),
    timeOf(entry.recordedOn),
    entity,
    typeOf(entry),
    actorOf(entry),
    [summary(entry), correctionLinks(entry, (position) => entryLink({ ...entry, position }))],
  );
}

/** @param {Entry} entry */
function summary(entry) {
  const { operation, changes = [], reason } = entry;
  const remark = (/** @type {string} */ text) => h("span", { class: "change faint" }, text);
  if (!changes.length)
    return [
      remark(explanation(entry) ?? "No changes of its own."),
      reason && h("q", { class: "change" }, valueText(reason, SHOWN_CHARACTERS)),
    ];
  if (operation === "insert") return remark(`Created with ${count(changes.length, "field")}`);
  const shown = changes
    .slice(0, SHOWN_CHANGES)
    .map(({ path, old, value }) =>
      h(
        "span",
        { class: "change" },
        pathText(path),
        " ",
        marked("del", old, SHOWN_CHARACTERS),
        h("span", { class: "faint" }, " → "),
        marked("ins", value, SHOWN_CHARACTERS),
      ),
    );
  return [shown, changes.length > SHOWN_CHANGES && remark(`and ${changes.length - SHOWN_CHANGES} more`)];
}
