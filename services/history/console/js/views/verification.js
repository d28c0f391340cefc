// Whether the trail's chain of seals holds.

/** @import { Report, View } from "../types.js" */
import { get, pathIn } from "../api.js";
import { button, facts, fill, h, row, table } from "../dom.js";
import { badge } from "../entry.js";
import { count, sentence, timeOf } from "../format.js";
import { failure, notice } from "../notices.js";
import { link } from "../route.js";

/** Each collection's last result, so that following a finding and coming back does not lose it. @type {Map<string, Node>} */
const results = new Map();

/** @type {View} */
export async function verificationView(collection) {
  const unverified = notice("Not verified yet", `Verifying reads the whole trail, up to entry ${collection.position}.`);
  const result = h("div", { "aria-live": "polite" }, results.get(collection.name) ?? unverified);
  const start = button("Verify now", verify, "primary push");

  async function verify() {
    start.disabled = true;
    fill(result, notice("Verifying…", "Each entry is hashed again and compared with its seal."));
    try {
      results.set(collection.name, verdict(await get(pathIn(collection, "verification"))));
      fill(result, results.get(collection.name));
    } catch (error) {
      fill(result, failure(error, verify));
    }
    start.disabled = false;
  }

  return h(
    "div",
    { class: "narrow" },
    h("div", { class: "heading" }, h("h1", {}, `Verification of ${collection.name}`), start),
    h(
      "p",
      { class: "lead" },
      "Each entry's seal covers the one before it, so an edited, swapped or removed entry breaks the chain. ",
      "A cut tail or a complete rewrite shows only against a signed head, which ",
      h("code", {}, "lastevent verify"),
      " can check.",
    ),
    result,
  );
}

/** @param {Report} report */
function verdict({ ok, entries, tip, firstBadPosition, findingCount, findings, erasures, pruned }) {
  const entry = (/** @type {number | null} */ position) =>
    position !== null && h("a", { class: "position", href: link("entry", { position }) }, `#${position}`);
  const summary = h(
    "section",
    { class: `card verdict ${ok ? "good" : "bad"}` },
    h("h2", {}, ok ? "The trail is intact" : "The trail does not verify"),
    facts({
      "First bad entry": firstBadPosition,
      Findings: !ok && [
        findingCount,
        findingCount > findings.length && `, of which the first ${findings.length} follow`,
      ],
      Checked: [count(entries, "entry", "entries"), ", at ", timeOf(new Date().toISOString())],
      "Last entry": entries > 0 && [entry(tip.position), " ", h("code", {}, tip.hash)],
      Erasures:
        erasures.length > 0 &&
        h("a", { href: link("trail", { operation: "erasure" }) }, count(erasures.length, "erasure")),
      Retention: pruned !== null && "Older entries were pruned, behind a sealed anchor",
    }),
  );
  const rows = findings.map(({ position, kind, message }) =>
    row({}, entry(position), badge("bad", kind.replace(/[A-Z]/g, " $&").toLowerCase()), sentence(message)),
  );
  return h(
    "div",
    {},
    summary,
    rows.length > 0 && h("div", { class: "card scrolls" }, table("list", ["Entry", "Finding", "Detail"], rows)),
  );
}
