// All that waits for a person.

import { get } from "../api/client.js";
import { useRead } from "../api/hooks.js";
import { MorePending, Pending, maySettle } from "../run/pending.js";
import { headline } from "../ui/format.js";
import { link } from "../ui/navigation.js";
import { Card, Page } from "../ui/page.js";
import { html, useState } from "../ui/preact.js";
import { Empty, Loaded, Notice } from "../ui/states.js";
import { Pager } from "../ui/table.js";
import { Status, statusName } from "../ui/values.js";

export function InboxPage({ query: { page } }) {
  const waiting = useRead(() => get("/runs", { pending: true, page_token: page }), [page], { everyMs: 2000 });
  const [settled, setSettled] = useState();
  return html`<${Page} title="Inbox" lead="Approvals, questions, and effects whose outcome is unknown.">
    <div class="narrow">
      ${settled && html`<${Receipt} ...${settled} />`}
      <${Loaded} from=${waiting}>
        ${({ runs, next_page_token }) => html`
          ${runs.length
            ? html`<${Items} runs=${runs} onSettled=${setSettled} />`
            : html`<${Card}><${Empty} icon="inbox" title="Nothing is waiting">Runs that need a person appear here.<//><//>`}
          <${Pager} next=${next_page_token} />
        `}
      <//>
    </div>
  <//>`;
}

/** Oldest first, so that a new arrival does not push another call under the pointer. */
function Items({ runs, onSettled }) {
  const items = runs
    .flatMap((run) => run.pending.map((pending) => ({ run, pending })))
    .sort((one, other) => one.pending.created_at.localeCompare(other.pending.created_at));
  const { mine = [], others = [] } = Object.groupBy(items, ({ run, pending }) => (maySettle(run, pending) ? "mine" : "others"));
  const card = ({ run, pending }) =>
    html`<${Pending} key=${pending.pending_id} ...${{ run, pending, onSettled }} context=${html`<${Origin} run=${run} />`} />`;
  return html`
    ${mine.map(card)}
    ${others.length > 0 && html`<h2 class="muted">Waiting for somebody else</h2>`}
    ${others.map(card)}
    ${runs.map((run) => html`<${MorePending} key=${run.run_id} run=${run}><${Origin} run=${run} /><//>`)}
  `;
}

function Origin({ run }) {
  return html`<div class="origin">
    <a data-row href=${link(`runs/${run.run_id}`)}><bdi>${headline(run)}</bdi></a>
    <small>${run.agent} · started by <bdi>${run.created_by}</bdi> ${run.finished_at && html`<${Status} of=${run.status} />`}</small>
  </div>`;
}

function Receipt({ run, pending, decision }) {
  return html`<${Notice} tone="good" icon="check" role="status">
    <span>${statusName(decision)}${pending.tool && html`: <code>${pending.tool}</code>`}</span>
    <a href=${link(`runs/${run.run_id}`)}>Follow the run</a>
  <//>`;
}
