// One run, kept current by its events.

import { get, getAll, post } from "../api/client.js";
import { useChange, useRead } from "../api/hooks.js";
import { may } from "../api/session.js";
import { useActivity } from "../run/activity.js";
import { Conversation } from "../run/conversation.js";
import { EventsTab } from "../run/event-log.js";
import { FeedbackTab } from "../run/feedback.js";
import { ManifestTab } from "../run/manifest.js";
import { MorePending, Pending } from "../run/pending.js";
import { ReplaysTab } from "../run/replays.js";
import { Timeline } from "../run/timeline.js";
import { between, count, duration, headline, moment, money, plural, sentence, tokens, whyIncomplete } from "../ui/format.js";
import { Confirm } from "../ui/forms.js";
import { link } from "../ui/navigation.js";
import { Card, Choices, Facts, Figures, Page } from "../ui/page.js";
import { html, useEffect } from "../ui/preact.js";
import { Loaded, Notice, Problem } from "../ui/states.js";
import { Exact, Fingerprint, RunLink, Status } from "../ui/values.js";

const TABS = { overview: Overview, manifest: ManifestTab, events: EventsTab, feedback: FeedbackTab, replays: ReplaysTab };
const PARENT = { name: "Runs", href: link("runs") };

export function RunPage({ id, tab = "overview", query }) {
  const run = useRead(() => get(`/runs/${id}`), [id]);
  const shown = html`<${Loaded} from=${run}>
    ${(data) => html`<${Run} run=${data} reload=${run.reload} tab=${tab} query=${query} />`}
  <//>`;
  return run.data ? shown : html`<${Page} title="Run" parent=${PARENT}>${shown}<//>`;
}

function Run({ run, reload, tab, query }) {
  const activity = useActivity(run);
  useEffect(() => void (activity.version > run.last_sequence && reload()), [activity.version]);
  const cancel = useChange(() => post(`/runs/${run.run_id}/cancel`));

  const tabs = Object.keys(TABS).filter((name) => name !== "replays" || (may.inspect() && !run.replay_of));
  const tabLink = (name) => link(`runs/${run.run_id}${name === "overview" ? "" : `/${name}`}`);
  const actions = html`
    <${Connection} state=${activity.connection} run=${run} />
    ${may.steer(run) && !run.finished_at &&
    html`<${Confirm} action="Cancel run" question="Cancel this run?" onConfirm=${cancel.perform}
      disabled=${cancel.busy || run.cancel_requested}>It stops at the next safe point. What it has done stays done.<//>`}
  `;
  const badge = html`<span role="status"><${Status} of=${run.status} /></span>`;

  return html`<${Page} title=${headline(run)} parent=${PARENT} badge=${badge} actions=${actions}>
    <${Problem} error=${cancel.error} />
    <${Notices} run=${run} activity=${activity} />
    ${run.pending.map((pending) => html`<${Pending} key=${pending.pending_id} run=${run} pending=${pending} />`)}
    <${MorePending} run=${run} />
    <${Choices} label="Parts of the run" kind="tabs"
      choices=${tabs.map((name) => ({ name: sentence(name), href: tabLink(name), current: name === tab }))} />
    <${TABS[tab]} run=${run} activity=${activity} query=${query} />
  <//>`;
}

function Connection({ state, run }) {
  if (state === "reconnecting") return html`<span class="status warn" role="status">Reconnecting…</span>`;
  return state === "live" && !run.finished_at && html`<span class="live">Live</span>`;
}

function Notices({ run, activity }) {
  const drift = activity.events.findLast((event) => event.type === "manifest.drifted");
  return html`
    ${run.replay_of &&
    html`<${Notice} icon="replay">
      <span>This is a replay of <${RunLink} id=${run.replay_of} />. It calls no tool.</span>
      <a href=${link(`runs/${run.run_id}/compare/${run.replay_of}`)}>Show side by side</a>
    <//>`}
    ${run.queued_behind &&
    html`<${Notice}><span>It starts once <${RunLink} id=${run.queued_behind} /> of the same thread has ended.</span><//>`}
    ${run.waits.length > 0 && html`<${Notice}><span>Waiting for <bdi>${run.waits.map(awaited).join("; ")}</bdi>.</span><//>`}
    ${run.cancel_requested && !run.finished_at && html`<${Notice} tone="warn">Stopping at the next safe point…<//>`}
    ${drift &&
    html`<${Notice} tone="warn">
      <span>A later attempt ran with other assets than the manifest names, on code <code>${drift.data.code_revision}</code>.</span>
    <//>`}
  `;
}

function awaited({ kind, name, due_at }) {
  if (kind === "timer") return `a timer, due ${moment(due_at)}`;
  return `the ${kind} ${name}${due_at ? `, until ${moment(due_at)}` : ""}`;
}

function Overview({ run, activity }) {
  const readTrace = async () => (may.inspect() ? getAll(`/runs/${run.run_id}/trace`, { omit_prompts: true }) : null);
  const trace = useRead(readTrace, [run.run_id], { version: run.last_sequence });
  const { usage } = run;
  const limited = !may.inspect() && html`<small>Prompts and results need the auditor or admin role</small>`;
  const unpriced = usage.calls_without_cost > 0 && html`<small>${plural(usage.calls_without_cost, "call")} not priced</small>`;
  return html`
    <${Figures} of=${{
      Duration: duration(between(run.started_at, run.finished_at)),
      "Model calls": count(usage.model_calls),
      Tokens: count(tokens(usage)),
      Cost: html`${money(usage.cost_usd)}${unpriced}`,
    }} />
    <div class="with-side">
      <${Card} title="Conversation"><${Conversation} run=${run} activity=${activity} trace=${trace.data} /><//>
      <${Card} title="Details"><${Details} run=${run} /><//>
    </div>
    <${Card} title="Timeline" aside=${limited} flush>
      <${Loaded} from=${trace}>
        ${(data) => html`<${Timeline} run=${run} trace=${data ?? activity} inspectable=${Boolean(data)} />`}
      <//>
    <//>
  `;
}

function Details({ run }) {
  const version = run.manifest && html` <span class="muted">version ${run.manifest.agent.version}</span>`;
  return html`<${Facts} of=${{
    Agent: html`<a href=${link(`agents/${encodeURIComponent(run.agent)}`)}>${run.agent}</a>${version}`,
    Started: html`${moment(run.created_at)} by <bdi>${run.created_by}</bdi>`,
    Incomplete: whyIncomplete(run),
    Manifest: run.manifest && html`<${Fingerprint} of=${run.manifest_fingerprint} />`,
    Key: html`<code>${run.idempotency_key}</code>`,
    Thread: html`<a class="mono" href=${link("runs", { thread_id: run.thread_id })}>${run.thread_id}</a>`,
    Run: html`<code>${run.run_id}</code>`,
    Metadata: Object.keys(run.metadata ?? {}).length > 0 && html`<${Exact} of=${run.metadata} />`,
    Audit: may.inspect() && html`<a href=${link("audit", { run_id: run.run_id })}>Entries for this run</a>`,
  }} />`;
}
