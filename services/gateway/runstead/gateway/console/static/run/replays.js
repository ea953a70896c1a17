// A run's replays, and the form that starts one.

import { get, getAll, newIdempotencyKey, post } from "../api/client.js";
import { useChange, useRead } from "../api/hooks.js";
import { may } from "../api/session.js";
import { count, money, tokens } from "../ui/format.js";
import { Field, Form } from "../ui/forms.js";
import { go, link } from "../ui/navigation.js";
import { Card } from "../ui/page.js";
import { html, useState } from "../ui/preact.js";
import { Empty, Loaded, Notice, Problem } from "../ui/states.js";
import { Pager, Table } from "../ui/table.js";
import { Status, Time } from "../ui/values.js";

const sideBySide = (replay) => link(`runs/${replay.run_id}/compare/${replay.replay_of}`);
const versionOf = (replay) => (replay.manifest ? `version ${replay.manifest.agent.version}` : "a version not yet known");

const COLUMNS = [
  { name: "Status", cell: (replay) => html`<${Status} of=${replay.status} />` },
  {
    name: "Replay",
    kind: "main",
    cell: (replay) => html`<a class="row-link" data-row href=${sideBySide(replay)}>On ${versionOf(replay)}</a>`,
  },
  { name: "Tokens", kind: "number extra", cell: (replay) => count(tokens(replay.usage)) },
  { name: "Cost", kind: "number extra", cell: (replay) => money(replay.usage.cost_usd) },
  { name: "Started", kind: "number muted", cell: (replay) => html`<${Time} of=${replay.created_at} />` },
];

export function ReplaysTab({ run, query: { page } }) {
  const replays = useRead(() => get("/runs", { replay_of: run.run_id, page_token: page }), [page], { everyMs: 3000 });
  return html`
    ${may.replay() &&
    html`<${Card} title="Replay this run">
      <p class="muted">
        A replay gives the same input to another version of the agent. Tools are answered from this run's record and
        never called. Its model calls are billed.
      </p>
      ${run.finished_at ? html`<${ReplayForm} run=${run} />` : html`<${Notice}>A run can be replayed once it has ended.<//>`}
    <//>`}
    <${Card} flush>
      <${Loaded} from=${replays}>
        ${({ runs, next_page_token }) =>
          runs.length
            ? html`<${Table} label="Replays" columns=${COLUMNS} rows=${runs} /><${Pager} next=${next_page_token} />`
            : html`<${Empty} icon="replay" title="No replays yet" />`}
      <//>
    <//>
  `;
}

function ReplayForm({ run }) {
  const versions = useRead(() => getAll(`/agents/${encodeURIComponent(run.agent)}/versions`), [run.agent]);
  const [key] = useState(newIdempotencyKey);
  const { perform, busy, error } = useChange(async ({ version }) => {
    const body = { idempotency_key: `${key}-${version}`, agent_version: Number(version) };
    go(sideBySide(await post(`/runs/${run.run_id}/replay`, body)));
  });
  const option = ({ version }, place) =>
    html`<option value=${version}>Version ${version}${place === 0 && " (newest)"}</option>`;
  return html`<${Loaded} from=${versions}>
    ${(data) => html`
      <${Form} class="form-row" onSubmit=${perform}>
        <${Field} as="select" label="Agent version" name="version">${data.versions.map(option)}<//>
        <button class="primary" disabled=${busy}>Start replay</button>
      <//>
      <${Problem} error=${error} />
    `}
  <//>`;
}
