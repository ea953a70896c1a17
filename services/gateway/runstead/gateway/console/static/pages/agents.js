// The agents that the org can run, and the versions of one.

import { get, getAll } from "../api/client.js";
import { useRead } from "../api/hooks.js";
import { may } from "../api/session.js";
import { moment, sentence, shortHash, words } from "../ui/format.js";
import { link, linkWith } from "../ui/navigation.js";
import { Card, Facts, Page } from "../ui/page.js";
import { html } from "../ui/preact.js";
import { Empty, Loaded } from "../ui/states.js";
import { Pager, Table } from "../ui/table.js";
import { Text, Time } from "../ui/values.js";

/** An operator has no runs, and sees what all orgs share. */
const scope = () => ({ shared: !may.readRuns() });

const COLUMNS = [
  {
    name: "Agent",
    kind: "main",
    cell: ({ slug, definition }) => html`
      <a class="row-link" data-row href=${link(`agents/${encodeURIComponent(slug)}`)}>${slug}</a>
      <small><bdi>${definition.description || [...definition.tools, ...definition.mcps].join(", ")}</bdi></small>
    `,
  },
  { name: "Runs on", kind: "extra", cell: ({ definition: { graph, model } }) => (graph ? `graph ${graph}` : `model ${model}`) },
  { name: "Offered to", kind: "extra", cell: (agent) => (agent.shared ? "Every org" : "This org") },
  { name: "Version", kind: "number", cell: (agent) => agent.version },
  { name: "Published", kind: "number muted extra", cell: (agent) => html`<${Time} of=${agent.created_at} />` },
];

export function AgentsPage() {
  const offered = useRead(() => getAll("/agents", scope()), []);
  return html`<${Page} title="Agents" lead="Each change is a new version. A run keeps the one that it started with.">
    <${Card} flush>
      <${Loaded} from=${offered}>
        ${({ agents }) =>
          agents.length
            ? html`<${Table} label="Agents" columns=${COLUMNS} rows=${agents} />`
            : html`<${Empty} icon="agents" title="No agents yet">Publish them with <code>runstead apply</code>.<//>`}
      <//>
    <//>
  <//>`;
}

export function AgentPage({ segment, query }) {
  const slug = decodeURIComponent(segment);
  const path = `/agents/${encodeURIComponent(slug)}/versions`;
  const history = useRead(() => get(path, { ...scope(), page_token: query.page }), [query.page]);
  const actions = html`
    ${may.readRuns() && html`<a class="button" href=${link("runs", { agent: slug })}>Its runs</a>`}
    ${may.startRuns() &&
    html`<a class="button primary" aria-keyshortcuts="n" href=${link("runs/new", { agent: slug })}>New run</a>`}
  `;
  return html`<${Page} title=${slug} parent=${{ name: "Agents", href: link("agents") }} actions=${actions}>
    <${Loaded} from=${history}>
      ${({ versions, next_page_token }) => {
        const shown = versions.find((agent) => String(agent.version) === query.version) ?? versions[0];
        return html`<div class="with-side">
          <${Card} title="Version ${shown.version}"><${Definition} agent=${shown} /><//>
          <${Card} title="Versions" flush>
            <${Versions} versions=${versions} shown=${shown} page=${query.page} /><${Pager} next=${next_page_token} />
          <//>
        </div>`;
      }}
    <//>
  <//>`;
}

function Versions({ versions, shown, page }) {
  return html`<ol class="entries">
    ${versions.map(
      (agent, place) => html`<li aria-current=${agent === shown && "true"}>
        <div class="line">
          <a class="row-link" data-row href=${linkWith({ version: agent.version, page })}>Version ${agent.version}</a>
          <small><${Time} of=${agent.created_at} /></small>
        </div>
        ${versions[place + 1] && html`<small>${whatChanged(versions[place + 1], agent)}</small>`}
      </li>`,
    )}
  </ol>`;
}

function whatChanged(...pair) {
  const [before, after] = pair.map((agent) => ({ ...agent.definition, skills: agent.skills }));
  const changed = Object.keys(after).filter((name) => JSON.stringify(before[name]) !== JSON.stringify(after[name]));
  return changed.length ? `Changed: ${changed.map(words).join(", ")}` : "";
}

function Definition({ agent: { definition, skills, created_at, created_by } }) {
  const tags = (names) => names.length > 0 && html`<div class="line">${names.map((name) => html`<code class="tag">${name}</code>`)}</div>`;
  const limits = Object.entries(definition.limits ?? {}).filter(([, value]) => value !== null);
  return html`<${Facts} of=${{
    Description: definition.description && html`<${Text} of=${definition.description} />`,
    Graph: definition.graph,
    Model: definition.model,
    Prompt: definition.prompt && html`<div class="chat-message"><${Text} of=${definition.prompt} /></div>`,
    Tools: tags(definition.tools),
    "MCP servers": tags(definition.mcps),
    Skills: tags(skills.map((skill) => `${skill.name} v${skill.version} ${shortHash(skill.content_hash)}`)),
    Approvals: sentence(words(definition.tool_approval_mode ?? "default")),
    Limits: tags(limits.map(([name, value]) => `${name}: ${value}`)),
    Published: html`${moment(created_at)}${created_by && html` by <bdi>${created_by}</bdi>`}`,
  }} />`;
}
