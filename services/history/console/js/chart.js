// Entries over time. Each bar links to its span.

/** @import { Activity, Bucket, Query } from "./types.js" */
import { h } from "./dom.js";
import { count, duration, timeText } from "./format.js";
import { link } from "./route.js";

/** @param {Activity} activity @param {Query} filters */
export function activityChart({ buckets, bucketMs, total, complete }, filters) {
  const peak = buckets.reduce((most, bucket) => Math.max(most, bucket.count), 1);
  const endOf = (/** @type {Bucket} */ bucket) => new Date(Date.parse(bucket.start) + bucketMs).toISOString();
  const sum = (/** @type {"unattributed" | "gaps"} */ key) => buckets.reduce((all, bucket) => all + bucket[key], 0);

  /** @param {string} tone @param {number} entries */
  function segment(tone, entries) {
    const element = h("i", { class: tone });
    element.style.height = `${(100 * entries) / peak}%`;
    return entries > 0 && element;
  }

  /** @param {Bucket} bucket */
  function bar(bucket) {
    const { start, unattributed, gaps } = bucket;
    if (!bucket.count) return h("span");
    const title = `${timeText(start)}: ${count(bucket.count, "entry", "entries")}, ${unattributed} unattributed, ${count(gaps, "gap")}`;
    // The keyboard has From and To, so it need not pass through every bar.
    const attributes = { href: link("trail", { ...filters, from: start, to: endOf(bucket) }), title, tabindex: -1 };
    const usual = bucket.count - unattributed - gaps;
    return h("a", attributes, segment("bad", gaps), segment("warn", unattributed), segment("", usual));
  }

  /** @param {string} tone @param {string} text @param {Query} narrower */
  const key = (tone, text, narrower) =>
    h("a", { class: `key plain ${tone}`, href: link("trail", { ...filters, ...narrower }) }, text);
  const [first, last] = [buckets[0], buckets.at(-1)];
  return h(
    "figure",
    { class: "card chart" },
    h(
      "figcaption",
      {},
      h("strong", {}, !complete && "The newest ", count(total, "entry", "entries")),
      sum("unattributed") > 0 &&
        key("warn", `${sum("unattributed").toLocaleString("en")} unattributed`, { type: "Unattributed" }),
      sum("gaps") > 0 && key("bad", count(sum("gaps"), "gap"), { operation: "gap" }),
      h("span", { class: "push faint" }, `Peak: ${count(peak, "entry", "entries")} in ${duration(bucketMs)}`),
    ),
    h("div", { class: "bars" }, buckets.map(bar)),
    first &&
      last &&
      h("div", { class: "axis faint" }, h("span", {}, timeText(first.start)), h("span", {}, timeText(endOf(last)))),
  );
}
