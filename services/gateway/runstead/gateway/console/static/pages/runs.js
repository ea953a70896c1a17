// The list of runs.

import { get, getAll } from "../api/client.js";
import { useRead } from "../api/hooks.js";
import { may } from "../api/session.js";
import { between, count, duration, headline, money, shortHash, tokens } from "../ui/format.js";
import { Icon } from "../ui/icons.js";
import { link, linkWith } from "../ui/navigation.js";
import { Card, Page, Switch } from "../ui/page.js";
import { html } from "../ui/preact.js";
import { Empty, Loaded } from "../ui/states.js";
import { Filter, Filters, Pager, Table, isFiltered, timeRange } from "../ui/table.js";
import { Status, Time, statusName } from "../ui/values.js";

const STATUSES = ["queued", "running", "waiting_for_user", "succeeded", "failed", "cancelled"];
const STATUS_OPTIONS = { "": "All", ...Object.fromEntries(STATUSES.map((status) => [status, statusName(status)])) };

const COLUMNS = [
  { name: "Status", cell: (run) => html`<${Status} of=${run.status} />` },
  {
    name: "Run",
    kind: "main",
    cell: (run) => html`
      <a class="row-link" data-row href=${link(`runs/${run.run_id}`)}><bdi>${headline(run)}</bdi></a>
      <small>${run.replay_of && "Replay · "}<bdi>${run.idempotency_key}</bdi> · <bdi>${run.created_by}</bdi></small>
    `,
  },
  { name: "Agent", kind: "extra", cell: (run) => run.agent },
  { name: "Duration", kind: "number extra", cell: (run) => duration(between(run.started_at, run.finished_at)) },
  { name: "Tokens", kind: "number extra", cell: (run) => count(tokens(run.usage)) },
  { name: "Cost", kind: "number extra", cell: (run) => money(run.usage.cost_usd) },
  { name: "Created", kind: "number muted extra", cell: (run) => html`<${Time} of=${run.created_at} />` },
];

export function RunsPage({ query }) {
  const { status = "", agent, idempotency_key, tool, thread_id, fingerprint, page } = query;
  const filter = { status, agent, idempotency_key, tool, thread_id, fingerprint, ...timeRange(query), page_token: page };
  const runs = useRead(() => get("/runs", filter), [JSON.stringify(filter)], { everyMs: 2000 });
  const agents = useRead(() => getAll("/agents"), []);
  const start =
    may.startRuns() &&
    html`<a class="button primary" aria-keyshortcuts="n" href=${link("runs/new")}><${Icon} name="plus" />New run</a>`;

  return html`<${Page} title="Runs" actions=${html`${runs.data && !runs.error && html`<span class="live">Live</span>`}${start}`}>
    <${Switch} label="Status" parameter="status" value=${status} options=${STATUS_OPTIONS} />
    <${Filters}>
      <${Filter} name="idempotency_key" label="Idempotency key" />
      <${Filter} name="agent" label="Agent" list="agents" />
      <datalist id="agents">${agents.data?.agents.map(({ slug }) => html`<option value=${slug} />`)}</datalist>
      <${Filter} name="tool" label="Tool" />
      <${Filter} name="from" label="From" type="date" />
      <${Filter} name="to" label="To" type="date" />
      ${thread_id && html`<${Chosen} parameter="thread_id">Thread <bdi>${thread_id}</bdi><//>`}
      ${fingerprint && html`<${Chosen} parameter="fingerprint">Manifest ${shortHash(fingerprint)}<//>`}
    <//>
    <${Card} flush>
      <${Loaded} from=${runs}>
        ${(data) => html`
          ${data.runs.length
            ? html`<${Table} label="Runs" columns=${COLUMNS} rows=${data.runs} keyOf=${(run) => run.run_id} />`
            : html`<${NoRuns} filtered=${isFiltered(query)} />`}
          <${Pager} next=${data.next_page_token} />
        `}
      <//>
    <//>
  <//>`;
}

function Chosen({ parameter, children }) {
  return html`<a class="tag" href=${linkWith({ [parameter]: "" })} title="Remove this filter">${children} ×</a>`;
}

function NoRuns({ filtered }) {
  if (filtered) return html`<${Empty} icon="runs" title="No run matches">A key, agent or tool has to match exactly.<//>`;
  return html`<${Empty} icon="runs" title="No runs yet">
    They appear here as they start. ${may.startRuns() && html`<a href=${link("runs/new")}>Start the first one</a>`}
  <//>`;
}
