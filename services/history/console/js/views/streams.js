// The workers' streams: who runs each, how far behind it is, and how long it could stay so.

/** @import { Stream, View } from "../types.js" */
import { get } from "../api.js";
import { button, h, row, table } from "../dom.js";
import { badge } from "../entry.js";
import { duration, sentence, timeOf } from "../format.js";
import { notice } from "../notices.js";
import { reload } from "../route.js";

/** @type {View} */
export async function streamsView() {
  /** @type {{ streams: Stream[], warnings: string[] }} */
  const { streams, warnings } = await get("/streams");
  const readOn = h("span", { class: "push faint" }, "As of ", timeOf(new Date().toISOString()));
  const headings = ["Collection", "Worker", "Stream", "State", "Owner", "Lag", "Headroom"];
  return h(
    "div",
    {},
    h("div", { class: "heading" }, h("h1", {}, "Streams"), readOn, button("Refresh", reload)),
    h(
      "p",
      { class: "lead" },
      "Lag is the age of a stream's checkpoint, a few seconds even when it is idle. ",
      "Headroom is how long it could stand still before the oplog drops changes that it has not read.",
    ),
    warnings.map((warning) => h("p", { class: "card verdict bad" }, warning)),
    streams.length
      ? h("div", { class: "card scrolls" }, table("list", headings, streams.map(streamRow)))
      : notice("No stream yet", ["Run ", h("code", {}, "lastevent setup"), ", then start the workers."]),
  );
}

/** @param {Stream} stream */
function streamRow(stream) {
  const [tone, state] = stateOf(stream);
  const time = (/** @type {number | null} */ seconds) =>
    seconds === null ? h("span", { class: "faint absent" }, "not known") : seconds ? duration(seconds * 1000) : "0 s";
  return row(
    { class: tone },
    stream.collection,
    stream.worker,
    h("code", {}, stream.stream),
    [badge(tone, state), stream.problem && h("p", {}, sentence(stream.problem))],
    stream.owner ?? h("span", { class: "faint absent" }, "none"),
    time(stream.lagSeconds),
    time(stream.headroomSeconds),
  );
}

/** @param {Stream} stream @returns {[tone: string, state: string]} */
function stateOf({ stopped, owner, problem, baseline, headroomSeconds }) {
  if (stopped) return ["bad", "Stopped"];
  if (headroomSeconds === 0) return ["bad", "Out of headroom"];
  if (!owner) return ["bad", "No worker"];
  if (problem) return ["bad", "Stalled"];
  return baseline ? ["note", `Baseline, ${baseline.done} of about ${baseline.total}`] : ["good", "Running"];
}
