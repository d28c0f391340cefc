// Times, counts and durations as people read and type them.

import { h } from "./dom.js";

/** @type {[name: string, ms: number][]} */
const UNITS = [
  ["day", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

/** `2027-01-02 10:00:01.250`. It keeps the milliseconds, so that asking for a shown time finds that entry. @param {string} time */
export function timeText(time) {
  return time.replace("T", " ").replace(/Z$/, "");
}

/** @param {string} time RFC 3339 in UTC */
export function timeOf(time) {
  const [seconds, fraction] = timeText(time).split(".");
  return h("time", { datetime: time }, seconds, fraction && h("span", { class: "faint" }, `.${fraction}`));
}

/** RFC 3339 for a time typed as the console shows it. Anything else is for the server to judge. @param {string} typed */
export function parseTime(typed = "") {
  const [, day, minute, seconds] = typed.trim().match(/^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)(:[\d.]+)?$/) ?? [];
  return day ? `${day}T${minute}${seconds ?? ":00"}Z` : typed.trim();
}

/** @param {number} number @param {string} one @param {string} many */
export function count(number, one, many = `${one}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
}

/** @param {number} ms */
export function duration(ms) {
  const [name, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  const amount = Math.round((10 * ms) / size) / 10;
  return count(amount, name, name === "day" ? "days" : name);
}

/** The server's messages are clauses. @param {string} clause */
export function sentence(clause) {
  return clause.charAt(0).toUpperCase() + clause.slice(1) + (clause.endsWith(".") ? "" : ".");
}
