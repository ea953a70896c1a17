// The parts that pages are laid out with.

import { Icon } from "./icons.js";
import { linkWith } from "./navigation.js";
import { html, useEffect } from "./preact.js";

export function Page({ title, badge, lead, parent, actions, children }) {
  useEffect(() => void (document.title = `${title.slice(0, 60)} · Runstead`), [title]);
  return html`
    <header class="page-head">
      <div>
        ${parent && html`<a class="parent" href=${parent.href}>${parent.name}<${Icon} name="chevron" /></a>`}
        <div class="title"><h1><bdi>${title}</bdi></h1>${badge}</div>
        ${lead && html`<p class="muted">${lead}</p>`}
      </div>
      <div class="actions">${actions}</div>
    </header>
    ${children}
  `;
}

export function Card({ title, aside, flush, children }) {
  return html`
    <section class="card" aria-label=${title}>
      ${title && html`<header><h2>${title}</h2>${aside}</header>`}
      ${flush ? children : html`<div class="card-body">${children}</div>`}
    </section>
  `;
}

const terms = (entries) =>
  Object.entries(entries)
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`);

/** Names and values. Those without a value are left out. */
export const Facts = ({ of }) => html`<dl class="facts">${terms(of)}</dl>`;
export const Figures = ({ of }) => html`<dl class="figures card">${terms(of)}</dl>`;

/** Links of which one is current: `{name, href, current}`. */
export function Choices({ label, kind = "segments", choices }) {
  return html`<nav class=${kind} aria-label=${label}>
    ${choices.map(({ name, href, current }) => html`<a href=${href} aria-current=${current && "true"}>${name}</a>`)}
  </nav>`;
}

/** Sets one parameter of the address. `options` has a name for each of its values. */
export function Switch({ label, parameter, value, options }) {
  const choice = ([option, name]) => ({ name, href: linkWith({ [parameter]: option }), current: option === value });
  return html`<${Choices} label=${label} choices=${Object.entries(options).map(choice)} />`;
}
