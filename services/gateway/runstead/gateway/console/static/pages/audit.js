// The audit log, and the check of its hash chain.

import { get } from "../api/client.js";
import { useChange, useRead } from "../api/hooks.js";
import { has, may } from "../api/session.js";
import { count, moment, sentence } from "../ui/format.js";
import { Field, Form } from "../ui/forms.js";
import { Icon } from "../ui/icons.js";
import { Card, Facts, Page, Switch } from "../ui/page.js";
import { html, useState } from "../ui/preact.js";
import { Empty, Loaded, Notice, Problem } from "../ui/states.js";
import { Filter, Filters, Pager, isFiltered, timeRange } from "../ui/table.js";
import { Fingerprint, Json, RunLink, Time } from "../ui/values.js";

const VERIFY_TIMEOUT_MS = 600_000;

export function AuditPage({ query }) {
  const { run_id, action, actor, page, chain = "" } = query;
  const shared = !may.inspect() || chain === "shared";
  const filter = { run_id, action, actor, shared, ...timeRange(query), page_token: page };
  const log = useRead(() => get("/audit", filter), [JSON.stringify(filter)], { everyMs: 5000 });
  const chains =
    may.inspect() &&
    has("operator") &&
    html`<${Switch} label="Chain" parameter="chain" value=${chain} options=${{ "": "This org", shared: "Shared" }} />`;

  return html`<${Page} title="Audit log" lead="Sensitive actions, each chained to the one before by its hash." actions=${chains}>
    <${Verification} key=${shared} shared=${shared} />
    <${Filters}>
      <${Filter} name="action" label="Action" />
      <${Filter} name="actor" label="Actor" />
      <${Filter} name="run_id" label="Run id" />
      <${Filter} name="from" label="From" type="date" />
      <${Filter} name="to" label="To" type="date" />
    <//>
    <${Card} flush>
      <${Loaded} from=${log}>
        ${({ entries, next_page_token }) => html`
          ${entries.length
            ? html`<ol class="log">${entries.map((entry) => html`<${Entry} key=${entry.sequence} entry=${entry} />`)}</ol>`
            : html`<${Empty} icon="audit" title=${isFiltered(query) ? "No entry matches" : "No entries yet"}>
                Effects, decisions, cancels and changes to agents are recorded here.
              <//>`}
          <${Pager} next=${next_page_token} />
        `}
      <//>
    <//>
  <//>`;
}

function Verification({ shared }) {
  const [verdict, setVerdict] = useState();
  const { perform, busy, error } = useChange(async ({ head }) => {
    setVerdict(undefined);
    setVerdict(await get("/audit/verify", { shared, head: head.trim() }, VERIFY_TIMEOUT_MS));
  });
  return html`<${Card}>
    <${Form} class="form-row" onSubmit=${perform}>
      <${Field} label="Head from an earlier check" name="head" autocomplete="off" placeholder="Optional" />
      <button class="primary" disabled=${busy}>${busy ? "Verifying…" : "Verify the chain"}</button>
    <//>
    <${Problem} error=${error} />
    ${verdict && html`<${Verdict} ...${verdict} />`}
  <//>`;
}

function Verdict({ valid, entries, head, problem, first_broken }) {
  if (valid) {
    return html`<${Notice} tone="good" icon="audit" role="status">
      <span><b>The chain is intact.</b> Entries checked: ${count(entries)}.</span>
      ${head && html`<span>Head <code>${head}</code></span>`}
    <//>`;
  }
  return html`
    <${Notice} tone="bad" role="alert"><span><b>The chain is broken.</b> ${sentence(problem)}</span><//>
    ${first_broken && html`<ol class="log"><${Entry} entry=${first_broken} /></ol>`}
  `;
}

function Entry({ entry }) {
  const [open, setOpen] = useState(false);
  const about = entry.details?.tool ?? entry.details?.slug;
  return html`<li>
    <button class="row" data-row aria-expanded=${open} onClick=${() => setOpen(!open)}>
      <span class="number">${entry.sequence}</span>
      <span class="name"><code>${entry.action}</code>${typeof about === "string" && html`<small><bdi>${about}</bdi></small>`}</span>
      <bdi class="actor">${entry.actor}</bdi>
      <span class="number"><${Time} of=${entry.at} /></span>
      <${Icon} name="chevron" />
    </button>
    ${open &&
    html`<div class="detail">
      <${Facts} of=${{
        When: moment(entry.at),
        Actor: html`<bdi>${entry.actor}</bdi>`,
        Run: entry.run_id && html`<${RunLink} id=${entry.run_id} />`,
        Manifest: entry.manifest_fingerprint && html`<${Fingerprint} of=${entry.manifest_fingerprint} />`,
        Details: html`<${Json} of=${entry.details} />`,
        Hash: html`<code>${entry.hash}</code>`,
      }} />
    </div>`}
  </li>`;
}
