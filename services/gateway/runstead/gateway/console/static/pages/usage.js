// Tokens and cost over time, by agent and by model.

import { get } from "../api/client.js";
import { useRead } from "../api/hooks.js";
import { BarChart, Meter } from "../ui/chart.js";
import { count, money, plural, tokens } from "../ui/format.js";
import { Card, Figures, Page, Switch } from "../ui/page.js";
import { html } from "../ui/preact.js";
import { Empty, Loaded, Notice } from "../ui/states.js";
import { Table } from "../ui/table.js";

const HOUR = { unit: "hour", ms: 3_600_000, label: { hour: "2-digit", minute: "2-digit" } };
const DAY = { unit: "day", ms: 24 * HOUR.ms, label: { day: "numeric", month: "short" } };
const RANGES = {
  day: { name: "24 hours", periods: 24, ...HOUR },
  week: { name: "7 days", periods: 7, ...DAY },
  month: { name: "30 days", periods: 30, ...DAY },
  quarter: { name: "90 days", periods: 90, ...DAY },
};
const RANGE_NAMES = Object.fromEntries(Object.entries(RANGES).map(([key, range]) => [key, range.name]));

export function UsagePage({ query }) {
  const chosen = Object.hasOwn(RANGES, query.range) ? query.range : "week";
  const usage = useRead(() => readUsage(RANGES[chosen]), [chosen]);
  const ranges = html`<${Switch} label="Range" parameter="range" value=${chosen} options=${RANGE_NAMES} />`;
  return html`<${Page} title="Usage" lead="Every model call of the org, replays included. Times are in UTC." actions=${ranges}>
    <${Loaded} from=${usage}>
      ${(data) =>
        data.total?.model_calls
          ? html`<${Report} ...${data} />`
          : html`<${Card}><${Empty} icon="usage" title="No model calls in this time" /><//>`}
    <//>
  <//>`;
}

/** Every sum is the server's, which adds money exactly. */
async function readUsage({ periods, unit, ms, label }) {
  const first = (Math.floor(Date.now() / ms) - periods + 1) * ms;
  const read = async (group_by) => (await get("/usage", { since: new Date(first).toJSON(), group_by })).usage;
  const [[total], byPeriod, byAgent, byModel] = await Promise.all(["", unit, "agent", "model"].map(read));
  const timeline = Array.from({ length: periods }, (_, place) => first + place * ms).map((start) => ({
    label: new Date(start).toLocaleString("en-GB", { ...label, timeZone: "UTC" }),
    row: byPeriod.find((row) => Date.parse(row.period) === start),
  }));
  return { total, timeline, byAgent, byModel, unit };
}

function Report({ total, timeline, byAgent, byModel, unit }) {
  const chart = (title, valueOf, format) => {
    const bars = timeline.map(({ label, row }) => ({ label, value: row ? valueOf(row) : 0 }));
    return html`<${Card} title=${title}><${BarChart} label=${title} bars=${bars} format=${format} /><//>`;
  };
  return html`
    <${Figures} of=${{
      Cost: money(total.cost_usd),
      "Model calls": count(total.model_calls),
      "Prompt tokens": count(total.prompt_tokens),
      "Completion tokens": count(total.completion_tokens),
    }} />
    ${total.calls_without_cost > 0 &&
    html`<${Notice}>The cost leaves out ${plural(total.calls_without_cost, "call")} with no price or no token count.<//>`}
    <div class="halves">
      ${chart(`Cost by ${unit}`, (row) => Number(row.cost_usd), money)}
      ${chart(`Tokens by ${unit}`, tokens, count)}
      <${Breakdown} name="Agent" rows=${byAgent} nameOf=${(row) => row.agent} total=${total} />
      <${Breakdown} name="Model" rows=${byModel} nameOf=${(row) => row.model} total=${total} />
    </div>
  `;
}

function Breakdown({ name, rows, nameOf, total }) {
  const columns = [
    { name, kind: "main", cell: (row) => html`<bdi>${nameOf(row)}</bdi>` },
    { name: "Share", kind: "extra", cell: (row) => html`<${Meter} share=${tokens(row) / (tokens(total) || 1)} />` },
    { name: "Tokens", kind: "number", cell: (row) => count(tokens(row)) },
    { name: "Cost", kind: "number", cell: (row) => money(row.cost_usd) },
  ];
  const largestFirst = rows.toSorted((one, other) => tokens(other) - tokens(one));
  return html`<${Card} flush><${Table} label="By ${name.toLowerCase()}" columns=${columns} rows=${largestFirst} /><//>`;
}
