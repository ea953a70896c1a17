// How each configuration has been scored.

import { get } from "../api/client.js";
import { useRead } from "../api/hooks.js";
import { Meter } from "../ui/chart.js";
import { count, percent, shortHash } from "../ui/format.js";
import { link } from "../ui/navigation.js";
import { Card, Page } from "../ui/page.js";
import { html } from "../ui/preact.js";
import { Empty, Loaded } from "../ui/states.js";
import { Filter, Filters, Table, timeRange } from "../ui/table.js";
import { Time } from "../ui/values.js";

const COLUMNS = [
  {
    name: "Configuration",
    kind: "main",
    cell: ({ agent, agent_version, fingerprint }) => html`
      <a class="row-link" data-row href=${link("runs", { fingerprint })}>${agent}, version ${agent_version}</a>
      <small class="mono">${shortHash(fingerprint)}</small>
    `,
  },
  { name: "Mean score", kind: "number", cell: (row) => html`<${Meter} share=${row.mean_score ?? 0} />${percent(row.mean_score)}` },
  { name: "Scored runs", kind: "number extra", cell: (row) => count(row.scored_runs) },
  { name: "With a rejection", kind: "number extra", cell: (row) => count(row.rejected_runs) },
  { name: "Last run", kind: "number muted extra", cell: (row) => html`<${Time} of=${row.last_run_at} />` },
];

export function ScoresPage({ query }) {
  const filter = { agent: query.agent, ...timeRange(query) };
  const scored = useRead(() => get("/scores", filter), [JSON.stringify(filter)]);
  return html`<${Page} title="Scores" lead="Feedback by manifest fingerprint: one prompt, model, set of tools and code.">
    <${Filters}>
      <${Filter} name="agent" label="Agent" />
      <${Filter} name="from" label="From" type="date" />
      <${Filter} name="to" label="To" type="date" />
    <//>
    <${Card} flush>
      <${Loaded} from=${scored}>
        ${({ scores }) =>
          scores.length
            ? html`<${Table} label="Scores" columns=${COLUMNS} rows=${scores} />`
            : html`<${Empty} icon="scores" title="No scores">Open a run and score it under Feedback.<//>`}
      <//>
    <//>
  <//>`;
}
