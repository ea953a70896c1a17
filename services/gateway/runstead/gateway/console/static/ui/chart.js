// Bars. Their sizes are set through the DOM, which the Content-Security-Policy allows; a style attribute it would not.

import { html } from "./preact.js";

/** A bar is `{label, value}`. */
export function BarChart({ label, bars, format }) {
  const top = roundUp(Math.max(...bars.map((bar) => bar.value)));
  const described = (bar) => `${bar.label}: ${format(bar.value)}`;
  const summary = bars.filter((bar) => bar.value).map(described);
  return html`<div class="chart" role="img" aria-label="${label}. ${summary.join("; ")}">
    <div class="scale">${[top, top / 2, 0].map((value) => html`<span>${format(value)}</span>`)}</div>
    <div class="bars">
      ${bars.map((bar) => html`<div title=${described(bar)}><i style=${{ height: `${(100 * bar.value) / top}%` }} /></div>`)}
    </div>
    <div class="periods">${[0, bars.length >> 1, -1].map((place) => html`<span>${bars.at(place).label}</span>`)}</div>
  </div>`;
}

export function Meter({ share }) {
  return html`<span class="meter" aria-hidden="true"><i style=${{ width: `${100 * share}%` }} /></span>`;
}

function roundUp(value) {
  if (!value) return 2;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}
