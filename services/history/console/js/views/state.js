// An entity's state at a point, and who last changed each field.

/** @import { Blame, Collection, Query, State, Status } from "../types.js" */
import { entityPath, get } from "../api.js";
import { button, form, h, labelled, row, select, textInput } from "../dom.js";
import { actorOf, toneOf, typeOf } from "../entry.js";
import { parseTime, timeText } from "../format.js";
import { failure, notice } from "../notices.js";
import { link } from "../route.js";
import { fieldTable, longTable, pathText, valueText } from "../values.js";

/** @type {Record<Exclude<Status, "present">, [title: string, text: string]>} */
const WITHOUT_STATE = {
  absent: ["Not there yet", "The entity did not exist at this point."],
  deleted: ["Deleted", "The entity was gone at this point. Choose an earlier entry to see what it held."],
  unknown: ["Unknown", "A gap hides the state at this point, or the trail begins later."],
  erased: ["Erased", "The recorded values were erased."],
  pruned: ["No longer kept", "Retention has dropped the entries that would tell."],
};

/** @type {[name: string, label: string][]} */
const AXES = [
  ["knownAt", "Time"],
  ["version", "Version"],
  ["position", "Entry"],
];
const TIME_HINT = "YYYY-MM-DD hh:mm";

/** @param {Collection} collection @param {string} id @param {Query} point @param {(point: Query) => unknown} move */
export async function statePanel(collection, id, point, move) {
  const isLatest = !Object.values(point).some(Boolean);
  /** @param {State} [state] */
  const top = (state) => [
    h(
      "header",
      {},
      h("h2", {}, isLatest ? "Latest state" : point.effectiveAt ? "State in effect" : "State as known then"),
      state?.position &&
        h("span", { class: "faint" }, `after #${state.position}`, state.version !== null && `, v${state.version}`),
      !isLatest && button("Show latest", () => move({}), "quiet push"),
    ),
    pointForm(point, move),
  ];
  try {
    /** @type {[State, Blame | undefined]} */
    const [state, blame] = await Promise.all([
      get(entityPath(collection, id, "state"), point),
      // Blame follows the order of recording, so it has no answer for an effective time.
      point.effectiveAt ? undefined : get(entityPath(collection, id, "blame"), point),
    ]);
    return { position: state.position, content: [top(state), fields(id, state, blame)] };
  } catch (error) {
    return { position: null, content: [top(), failure(error)] };
  }
}

/** @param {Query} point @param {(point: Query) => unknown} move */
function pointForm(point, move) {
  const chosen = AXES.find(([name]) => point[name])?.[0] ?? "knownAt";
  const axis = select({ name: "axis" }, AXES, chosen);
  const hint = () => (axis.value === "knownAt" ? TIME_HINT : "Number");
  const known = textInput("known", timeText(String(point[chosen] ?? "")), hint());
  known.ariaLabel = "Time, version or entry";
  axis.addEventListener("change", () => Object.assign(known, { value: "", placeholder: hint() }));
  return form(
    "point",
    (fields) => move({ [axis.value]: parseTime(fields.known), effectiveAt: parseTime(fields.effectiveAt) }),
    labelled("As known at", axis),
    known,
    labelled("In effect at", textInput("effectiveAt", timeText(String(point.effectiveAt ?? "")), TIME_HINT)),
    h("button", {}, "Show"),
  );
}

/** @param {string} id @param {State} state @param {Blame} [blame] */
function fields(id, { status, state, position }, blame) {
  if (status !== "present") return notice(...WITHOUT_STATE[status]);
  if (!blame) return fieldTable(state, "Value");
  return longTable("fields blame", ["Field", "Value", "Last changed by"], blame.fields, (field) => {
    const origin = h(
      "a",
      {
        class: "position",
        href: link("entity", { id, position: field.position }),
        title: `${field.type}, ${timeText(field.recordedOn)}`,
      },
      `#${field.position}`,
    );
    const author = field.actor === null ? typeOf(field) : actorOf(field);
    return row(
      { class: toneOf(field) || (field.position === position && "fresh") },
      pathText(field.path),
      valueText(field.value),
      [origin, " ", author],
    );
  });
}
