// The one module that knows where the libraries are. `html` makes elements; what it interpolates is never markup.

import htm from "../vendor/htm/htm.module.js";
import { h } from "../vendor/preact/preact.module.js";

export * from "../vendor/preact/hooks.module.js";
export { render } from "../vendor/preact/preact.module.js";
export const html = htm.bind(h);
