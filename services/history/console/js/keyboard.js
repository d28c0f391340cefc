// The shortcuts that the footer lists. They only move the focus, so Enter and Tab work as anywhere.

import { go, link } from "./route.js";

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const focused = document.activeElement;
  if (focused instanceof HTMLInputElement || focused instanceof HTMLSelectElement) {
    if (event.key === "Escape") focused.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") search();
  else if (event.key === "j") step(1);
  else if (event.key === "k") step(-1);
  else return;
  event.preventDefault();
}

function search() {
  const input = document.querySelector(".filters input");
  if (input instanceof HTMLInputElement) {
    input.focus();
    input.select();
  } else {
    document.addEventListener("pageshown", search, { once: true });
    go(link("trail"));
  }
}

/** @param {1 | -1} direction */
function step(direction) {
  const links = [...document.querySelectorAll("a")].filter((link) => link.hasAttribute("data-step"));
  const current = links.findIndex((link) => link.closest("tr, article")?.contains(document.activeElement));
  const next = links[current < 0 ? 0 : current + direction];
  next?.focus({ preventScroll: true });
  next?.closest("tr, article")?.scrollIntoView({ block: "nearest" });
}
