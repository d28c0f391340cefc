// The bar above every page.

/** @import { Overview } from "./types.js" */
import { token } from "./api.js";
import { button, h, select } from "./dom.js";
import { currentRoute, go, link, reload } from "./route.js";

const SECTIONS = { trail: "Trail", verification: "Verification", streams: "Streams" };

/** @param {Overview} [overview] absent until the server has let us in */
export function masthead(overview) {
  const signOut = () => {
    token.forget();
    reload();
  };
  return [
    h("a", { class: "brand plain", href: link("trail") }, h("img", { src: "console/icon.svg", alt: "" }), "lastevent"),
    overview && navigation(overview),
    h("span", { class: "push faint" }, overview?.caller),
    overview && token.get() && button("Sign out", signOut, "quiet"),
    themePicker(),
  ];
}

/** @param {Overview} overview */
function navigation({ collections }) {
  const { view, query } = currentRoute();
  const section = Object.hasOwn(SECTIONS, view) ? view : "trail";
  const picker = select(
    { "aria-label": "Collection" },
    collections.map(({ name }) => [name, name]),
    query.collection,
  );
  picker.addEventListener("change", () => go(link(section, { collection: picker.value })));
  const tabs = Object.entries(SECTIONS).map(([name, label]) =>
    h("a", { class: "plain", href: link(name), "aria-current": name === section && "page" }, label),
  );
  return [collections.length > 0 && picker, h("nav", {}, tabs)];
}

function themePicker() {
  const picker = select(
    { "aria-label": "Theme", class: "quiet" },
    [
      ["", "System theme"],
      ["light", "Light"],
      ["dark", "Dark"],
    ],
    localStorage.getItem("theme") ?? "",
  );
  const apply = () => {
    document.documentElement.style.colorScheme = picker.value;
    localStorage.setItem("theme", picker.value);
  };
  picker.addEventListener("change", apply);
  apply();
  return picker;
}
