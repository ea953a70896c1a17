// A run as an exchange: its input, the replies as they are written, what was done in between, and how it ended.

import { textOf, words } from "../ui/format.js";
import { Icon } from "../ui/icons.js";
import { html } from "../ui/preact.js";
import { Notice } from "../ui/states.js";
import { Status, Text, Value } from "../ui/values.js";

export function Conversation({ run, activity, trace }) {
  if (run.erased_at) return html`<p class="muted">This run's input, output and events have been erased.</p>`;
  const lastReply = activity.model_calls.findLast((call) => call.text && isKept(call));
  // The output may be known before the events that spell it have come, and must not be shown twice.
  const caughtUp = activity.connection === "closed" || !activity.events.length;
  const outputIsNew = run.output !== null && caughtUp && textOf(run.output) !== lastReply?.text;
  return html`<ol class="conversation">
    <${Message} from=${run.created_by} side="asked"><${Value} of=${run.input} /><//>
    ${activity.story.map((part) => html`<${Part} part=${part} agent=${run.agent} trace=${trace} />`)}
    ${outputIsNew && html`<${Message} from=${run.agent} side="replied"><${Value} of=${run.output} /><//>`}
    ${run.status === "queued" && html`<li class="aside">Queued…</li>`}
    ${run.error && html`<li><${Failure} error=${run.error} /></li>`}
  </ol>`;
}

export function Failure({ error }) {
  return html`<${Notice} tone="bad"><div><code>${error.code}</code><${Text} of=${error.message} /></div><//>`;
}

/** The text of a call that failed or was cut short is dropped: a retry writes it again. */
const isKept = (call) => ["running", "succeeded"].includes(call.status);

function Part({ part, agent, trace }) {
  if (part.call_id) {
    const effect = trace?.tool_calls.find((call) => call.call_id === part.call_id)?.effect;
    return html`<li class="aside">
      <${Icon} name=${effect ? "effect" : "tool"} /><code><bdi>${part.name}</bdi></code><${Status} of=${part.status} />
    </li>`;
  }
  if (part.pending_id) {
    return html`<li class="aside">
      <${Icon} name="person" /><bdi>${part.decided_by}</bdi><${Status} of=${part.decision} />
    </li>`;
  }
  if (!isKept(part)) return html`<li class="aside"><${Icon} name="model" />A model call ${ended(part.status)}</li>`;
  if (!part.text && part.status !== "running") return null;
  const side = part.status === "running" ? "replied writing" : "replied";
  return html`<${Message} from=${agent} side=${side}><${Text} of=${part.text} /><//>`;
}

const ended = (status) => (status === "abandoned" ? "was cut short" : words(status));

function Message({ from, side, children }) {
  return html`<li class="message ${side}"><small><bdi>${from}</bdi></small><div>${children}</div></li>`;
}
