// The address holds all that a page shows, as `#view?name=value`, so any page can be shared.

/** @import { Entry, Query } from "./types.js" */

export function currentRoute() {
  const [, view, search] = location.hash.match(/^#([^?]*)\??(.*)$/) ?? [];
  return { view: view || "trail", query: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** The address of a view, in the current collection unless `query` names one. @param {string} view @param {Query} [query] */
export function link(view, query) {
  return `#${view}${queryString({ collection: currentRoute().query.collection, ...query })}`;
}

/** An entry in its entity's timeline, or by itself if it is about the whole collection. @param {Entry} entry */
export function entryLink({ entityKey, position }) {
  return entityKey === null ? link("entry", { position }) : link("entity", { id: entityKey, position });
}

/** @param {string} address */
export function go(address) {
  if (address === location.hash) reload();
  else location.hash = address;
}

export function reload() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
