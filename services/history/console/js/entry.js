// One entry: how it is marked and told, in a list or as a card.

/** @import { Child, Entry, Stamp } from "./types.js" */
import { facts, h } from "./dom.js";
import { duration, sentence, timeOf } from "./format.js";
import { link } from "./route.js";
import { changeTable, fieldTable, isDocument, pathText, plainText, valueText } from "./values.js";

/** The class that colours an entry. @param {Stamp} entry */
export function toneOf({ operation, type }) {
  if (operation === "gap") return "bad";
  if (type === "Unattributed") return "warn";
  return operation === "erasure" || operation === "anchor" ? "note" : "";
}

/** @param {string} tone @param {Child} text */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Stamp} entry */
export function typeOf(entry) {
  const tone = toneOf(entry);
  return tone ? badge(tone, entry.type) : h("bdi", { class: "type" }, entry.type);
}

/** @param {Stamp} entry */
export function actorOf({ actor }) {
  if (actor === null) return h("span", { class: "faint absent" }, "no actor");
  return h(
    "a",
    { class: "plain", href: link("trail", { actor }), title: "All entries by this actor" },
    h("bdi", {}, actor),
  );
}

/** What an entry means, where its changes do not say. @param {Entry} entry */
export function explanation({ operation, type, actor, event, erased, state }) {
  if (erased) return "Its values were erased.";
  if (operation === "gap")
    return sentence(plainText((isDocument(event) && event.message) || "changes are missing here"));
  if (operation === "erasure") return "The earlier values of this entity were erased.";
  if (operation === "anchor") return "Retention dropped older entries. This one vouches for those that remain.";
  if (operation === "baseline") return state ? "The state as found, not a change." : "Found to be gone.";
  if (operation === "delete") return actor === null ? "Deleted, with no record of who did it." : "Deleted.";
  return type === "Unattributed" ? "This write skipped the service, so nothing says who made it or why." : undefined;
}

/** Links between a correction and what it corrects. @param {Entry} entry @param {(position: number) => string} linkTo */
export function correctionLinks({ corrects, correctsPosition, correctedBy = [] }, linkTo) {
  const to = (/** @type {string} */ text, /** @type {number} */ position) =>
    h("a", { class: "badge note", href: linkTo(position) }, `${text} #${position}`);
  return [
    correctsPosition ? to("Corrects", correctsPosition) : corrects && badge("note", "Corrects an unrecorded command"),
    correctedBy.map((position) => to("Corrected by", position)),
  ];
}

/** @param {Entry} entry @param {(position: number) => string} linkTo */
export function entryCard(entry, linkTo) {
  const { position, version, recordedOn, reason, changes = [] } = entry;
  const header = h(
    "header",
    {},
    h("a", { class: "position", href: linkTo(position), "data-step": true }, `#${position}`),
    h("h3", {}, typeOf(entry)),
    actorOf(entry),
    correctionLinks(entry, linkTo),
    h("span", { class: "push faint" }, version !== null && `v${version}`),
    timeOf(recordedOn),
  );
  const remarks = [
    explanation(entry),
    gapPaths(entry),
    backdating(entry),
    reason && ["Reason: ", h("q", {}, valueText(reason))],
  ];
  return h(
    "article",
    { class: `card entry ${toneOf(entry)}`, "data-position": position },
    header,
    remarks.map((remark) => remark && h("p", {}, remark)),
    changes.length > 0 && changeTable(changes),
    !changes.length && entry.corrected !== undefined && fieldTable(entry.corrected, "Should have been"),
    details(entry),
  );
}

/** @param {Entry} entry */
function gapPaths({ operation, event }) {
  const paths = operation === "gap" && isDocument(event) && Array.isArray(event.paths) ? event.paths : [];
  return paths.length > 0 && ["Changed, with values unknown: ", paths.map((path) => [pathText(plainText(path)), " "])];
}

/** @param {Entry} entry */
function backdating({ recordedOn, effectiveOn }) {
  const lead = Date.parse(recordedOn) - Date.parse(effectiveOn);
  const relation = `${duration(Math.abs(lead))} ${lead > 0 ? "before" : "after"} it was recorded.`;
  return recordedOn !== effectiveOn && ["Effective ", timeOf(effectiveOn), `, ${relation}`];
}

/** Built when opened, since a state can be megabytes. @param {Entry} entry */
function details(entry) {
  const code = (/** @type {string | null | undefined} */ text) => text && h("code", {}, text);
  const contents = () => [
    facts({
      Operation: entry.operation,
      "Event data": entry.event !== undefined && valueText(entry.event),
      Corrected: entry.corrected !== undefined && valueText(entry.corrected),
      State: entry.state !== undefined && valueText(entry.state),
      "Event id": code(entry.eventId),
      "Command id": code(entry.commandId),
      "Correlation id": code(entry.correlationId),
      Trace: code(entry.traceparent),
      Hash: code(entry.hash),
    }),
  ];
  const element = h("details", {}, h("summary", {}, "Details"));
  element.addEventListener("toggle", () => element.append(...contents()), { once: true });
  return element;
}
