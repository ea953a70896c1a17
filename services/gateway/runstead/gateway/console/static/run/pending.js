// One thing that a run needs from a person, and the form that settles it.

import { post } from "../api/client.js";
import { useChange } from "../api/hooks.js";
import { has, may, session } from "../api/session.js";
import { count } from "../ui/format.js";
import { Field, Form, ValueField, valueIn } from "../ui/forms.js";
import { Icon } from "../ui/icons.js";
import { html } from "../ui/preact.js";
import { Notice, Problem } from "../ui/states.js";
import { Arguments, Time, Value, revealed } from "../ui/values.js";

const DEV_ISSUER = "runstead-dev";
const KINDS = {
  approval: {
    title: "Approval needed",
    lead: "If approved, this call is made with exactly these arguments.",
    buttons: [
      ["approve", "Approve", "primary"],
      ["reject", "Reject", "danger"],
    ],
  },
  unknown_effect: {
    title: "Did this happen?",
    lead: "This call was sent and no answer came. Check with its receiver: if you say that it did not happen, it is sent again.",
    value: { label: "Result, if it happened", sentWith: "happened" },
    buttons: [
      ["happened", "It happened", "primary"],
      ["not_happened", "It did not happen", "danger"],
    ],
  },
  input: {
    title: "The agent has a question",
    value: { label: "Answer", sentWith: "answer" },
    buttons: [["answer", "Send answer", "primary"]],
  },
};

export const maySettle = (run, pending) => (pending.needs_approver ? may.decide(run) : may.steer(run));

/** A run shows only its oldest questions. */
export function MorePending({ run, children }) {
  const more = run.pending_total - run.pending.length;
  return more > 0 && html`<${Notice} icon="person">
    <span>${count(more)} more pending. They appear as these are settled.</span>${children}
  <//>`;
}

export function Pending({ run, pending, context, onSettled }) {
  const kind = KINDS[pending.kind];
  return html`<section class="card pending" aria-label=${kind.title}>
    <header>
      <h2><${Icon} name=${pending.kind === "unknown_effect" ? "warning" : "person"} />${kind.title}</h2>
      <small>
        Asked <${Time} of=${pending.created_at} />
        ${pending.expires_at && html`, ${pending.kind === "input" ? "expires" : "counts as rejected"} <${Time} of=${pending.expires_at} />`}
      </small>
    </header>
    <div class="card-body">
      ${context}
      ${pending.tool ? html`<${Call} pending=${pending} lead=${kind.lead} />` : html`<${Value} of=${pending.value} />`}
      ${maySettle(run, pending)
        ? html`<${Decision} run=${run} pending=${pending} kind=${kind} onSettled=${onSettled} />`
        : html`<${Notice} icon="lock">${whoMay(pending)}<//>`}
    </div>
  </section>`;
}

function Call({ pending, lead }) {
  return html`
    <div class="call">
      <h3><${Icon} name="effect" /><code>${revealed(pending.tool)}</code></h3>
      <${Arguments} of=${pending.args} />
    </div>
    <p class="muted">
      ${pending.value ?? lead}${pending.idempotency_key && html` Its idempotency key is <code>${pending.idempotency_key}</code>.`}
    </p>
  `;
}

function Decision({ run, pending, kind, onSettled }) {
  const { perform, busy, error } = useChange(async ({ decision, comment, ...fields }) => {
    const value = decision === kind.value?.sentWith ? valueIn(fields, "The value") : undefined;
    await post(`/runs/${run.run_id}/resume`, { pending_id: pending.pending_id, decision, comment, value });
    onSettled?.({ run, pending, decision });
  });
  // The comment is a textarea because Enter in an input would press the first button, which approves.
  return html`<${Form} onSubmit=${perform}>
    ${kind.value && html`<${ValueField} label=${kind.value.label} rows="2" required=${pending.kind === "input"} />`}
    <${Field} as="textarea" label="Comment" name="comment" rows="1" maxlength="4000" placeholder="Optional" />
    <${Problem} error=${error} />
    <div class="actions" onClick=${ignoreRepeatedClick}>
      ${kind.buttons.map(
        ([decision, name, look]) =>
          html`<button class=${look} name="decision" value=${decision} disabled=${busy}>${name}</button>`,
      )}
    </div>
  <//>`;
}

/** The second half of a double click could land on the next card, which moves up as soon as this one is settled. */
function ignoreRepeatedClick(event) {
  if (event.detail > 1) event.preventDefault();
}

function whoMay(pending) {
  if (!pending.needs_approver) return "Only the person who started this run, or an admin, can answer.";
  const rule = has("approver")
    ? "You started this run, so another approver has to decide."
    : "Somebody with the approver role, who did not start this run, has to decide.";
  const inDevelopment = session.value.issuer === DEV_ISSUER;
  return html`<span>
    ${rule}${inDevelopment && html` To be that person, open the <b>Approver</b> link that <code>runstead dev</code> printed.`}
  </span>`;
}
