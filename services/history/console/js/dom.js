// Building pages. Strings only ever become text nodes, and the page's policy forbids parsing any as HTML.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * An element. A function among the attributes listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
export function append(parent, child) {
  if (Array.isArray(child)) for (const item of child) append(parent, item);
  else if (child || child === 0) parent.append(typeof child === "number" ? String(child) : child);
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren();
  append(parent, children);
}

/** @param {string} className @param {string[]} headings @param {Child} rows */
export function table(className, headings, rows) {
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  return h("table", { class: className }, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
}

/** @param {Attributes} attributes @param {Child[]} cells */
export function row(attributes, ...cells) {
  return h(
    "tr",
    attributes,
    cells.map((cell) => h("td", {}, cell)),
  );
}

/** Terms with their values; those without a value are left out. @param {Record<string, Child>} values */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    known.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );
}

/** @param {string} label @param {() => unknown} click @param {string} [className] */
export function button(label, click, className) {
  return h("button", { type: "button", class: className, click }, label);
}

/** @param {string} label @param {HTMLElement} control */
export function labelled(label, control) {
  return h("label", {}, h("span", {}, label), control);
}

/** @param {string} name @param {string | undefined} value @param {string} placeholder */
export function textInput(name, value, placeholder) {
  return h("input", { name, value, placeholder, autocomplete: "off", spellcheck: "false" });
}

/** @param {Attributes} attributes @param {[value: string, label: string][]} options @param {string} [chosen] */
export function select(attributes, options, chosen) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** @param {string} className @param {(fields: Record<string, string>) => unknown} submit @param {Child[]} children */
export function form(className, submit, ...children) {
  const element = h("form", { class: className }, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}
