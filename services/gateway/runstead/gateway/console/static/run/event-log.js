// A run's events as they were sent.

import { between, count, duration, moment } from "../ui/format.js";
import { Card } from "../ui/page.js";
import { html, useState } from "../ui/preact.js";
import { Empty, Loading } from "../ui/states.js";
import { Table } from "../ui/table.js";
import { Exact } from "../ui/values.js";

const FIRST_ROWS = 500;

export function EventsTab({ run, activity: { events } }) {
  const [limit, setLimit] = useState(FIRST_ROWS);
  if (run.erased_at) return html`<${Card}><${Empty} icon="runs" title="The events have been erased" /><//>`;
  if (!events.length) return html`<${Loading} />`;
  const since = ({ at }) => html`<time datetime=${at} title=${moment(at)}>${duration(between(run.created_at, at))}</time>`;
  const columns = [
    { name: "No.", kind: "number muted", cell: (event) => event.sequence },
    { name: "After", kind: "number muted extra", cell: since },
    { name: "Type", cell: (event) => html`<code>${event.type}</code>` },
    { name: "Data", kind: "main wrap muted", cell: (event) => html`<${Exact} of=${event.data} indent=${0} />` },
  ];
  return html`<${Card} flush>
    <${Table} label="Events" columns=${columns} rows=${events.slice(0, limit)} />
    ${events.length > limit &&
    html`<div class="pager"><button onClick=${() => setLimit(Infinity)}>Show all ${count(events.length)} events</button></div>`}
  <//>`;
}
