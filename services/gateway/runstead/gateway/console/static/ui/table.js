// Lists: their rows, filters and pages.

import { address, go, link, linkWith } from "./navigation.js";
import { html } from "./preact.js";

/** A column is `{name, cell, kind}`. Its kinds are classes: `main` takes the room, `extra` is hidden on a phone. */
export function Table({ label, columns, rows, keyOf }) {
  const cells = (row) => columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`);
  return html`<div class="table">
    <table aria-label=${label}>
      <thead><tr>${columns.map(({ name, kind }) => html`<th scope="col" class=${kind}>${name}</th>`)}</tr></thead>
      <tbody>${rows.map((row, place) => html`<tr key=${keyOf?.(row) ?? place}>${cells(row)}</tr>`)}</tbody>
    </table>
  </div>`;
}

export function Pager({ next }) {
  const { page } = address.value.query;
  if (!page && !next) return null;
  return html`<nav class="pager" aria-label="Pages">
    ${page && html`<a class="button" href=${linkWith({})}>Newest</a>`}
    ${next && html`<a class="button" href=${linkWith({ page: next })}>Older</a>`}
  </nav>`;
}

/** A form whose fields are parameters of the address. */
export function Filters({ children }) {
  const { path, query } = address.value;

  function apply(event) {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()]);
    const url = linkWith(Object.fromEntries(values));
    if (url !== link(path, address.value.query)) go(url);
  }

  return html`<form class="filters" role="search" onSubmit=${apply} onChange=${apply}>
    ${children}
    <button hidden>Apply</button>
    ${isFiltered(query) && html`<a href=${link(path)}>Clear filters</a>`}
  </form>`;
}

/** It is written to only when the address changes, so that a redraw leaves what is being typed alone. */
export function Filter({ name, label, type = "search", list }) {
  const value = address.value.query[name] ?? "";
  const field = html`<input ...${{ name, type, list }} aria-label=${label} placeholder=${label} ref=${showing(value)} />`;
  return type === "date" ? html`<label class="inline">${label}${field}</label>` : field;
}

const showing = (value) => (input) => {
  if (input && input.dataset.shown !== value) input.value = input.dataset.shown = value;
};

export const isFiltered = (query) => Object.keys(query).some((name) => name !== "page");

/** The API's `since` and `until` for the days `from` and `to`, both included, in the browser's time zone. */
export function timeRange({ from, to }) {
  const midnight = (day, daysLater) => {
    const time = new Date(`${day}T00:00`);
    time.setDate(time.getDate() + daysLater);
    return time.toJSON();
  };
  return { since: from && midnight(from, 0), until: to && midnight(to, 1) };
}
