// What people thought of a run, and the form to say so.

import { getAll, post } from "../api/client.js";
import { useChange, useRead } from "../api/hooks.js";
import { percent } from "../ui/format.js";
import { Field, Form } from "../ui/forms.js";
import { Card, Facts } from "../ui/page.js";
import { html } from "../ui/preact.js";
import { Empty, Loaded, Problem } from "../ui/states.js";
import { Text, Time } from "../ui/values.js";

const SCORES = [
  [0, "Wrong"],
  [0.25, "Poor"],
  [0.5, "Fair"],
  [0.75, "Good"],
  [1, "Perfect"],
];

export function FeedbackTab({ run }) {
  const given = useRead(() => getAll(`/runs/${run.run_id}/feedback`), [run.run_id]);
  const score = given.data?.score != null && html`<b>Score ${percent(given.data.score)}</b>`;
  return html`<div class="halves">
    <${Card} title="Give feedback"><${FeedbackForm} run=${run} /><//>
    <${Card} title="Feedback so far" aside=${score} flush>
      <${Loaded} from=${given}>
        ${({ feedback }) =>
          feedback.length
            ? html`<ol class="entries">${feedback.toReversed().map((one) => html`<${Opinion} of=${one} />`)}</ol>`
            : html`<${Empty} icon="scores" title="No feedback yet">Scores show which version of an agent does best.<//>`}
      <//>
    <//>
  </div>`;
}

function FeedbackForm({ run }) {
  const { perform, busy, error } = useChange(async ({ score, labels, comment, correction }, form) => {
    const names = labels.split(/[,，]/).map((label) => label.trim());
    const body = { score: Number(score), labels: names.filter(Boolean), comment, correction };
    await post(`/runs/${run.run_id}/feedback`, body);
    form.reset();
  });
  return html`<${Form} onSubmit=${perform}>
    <fieldset class="scale-of-five">
      <legend>Score</legend>
      ${SCORES.map(
        ([score, name]) =>
          html`<label><input type="radio" name="score" value=${score} required />${name}<small>${percent(score)}</small></label>`,
      )}
    </fieldset>
    <${Field} label="Labels" name="labels" hint="With commas between, such as: tone, wrong amount" />
    <${Field} as="textarea" label="Comment" name="comment" rows="2" maxlength="4000" />
    <${Field} as="textarea" label="Corrected answer" name="correction" rows="3" maxlength="20000"
      hint="What the agent should have said. It is exported as a preference pair." />
    <${Problem} error=${error} />
    <div class="actions"><button class="primary" disabled=${busy}>Save feedback</button></div>
  <//>`;
}

function Opinion({ of: { score, labels, comment, correction, created_by, created_at } }) {
  return html`<li>
    <div class="line">
      <b><bdi>${created_by}</bdi></b>
      ${score !== null && html`<span class="tag">${percent(score)}</span>`}
      ${labels.map((label) => html`<bdi class="tag">${label}</bdi>`)}
      <small><${Time} of=${created_at} /></small>
    </div>
    ${comment && html`<${Text} of=${comment} />`}
    ${correction && html`<${Facts} of=${{ "Corrected answer": html`<${Text} of=${correction} />` }} />`}
  </li>`;
}
