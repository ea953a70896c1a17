// LangGraph's three JavaScript clients behind one interface. Each function opens a view of a thread, as a page would:
// a new one without `threadId`. A view that is opened in mid-stream follows the run that is under way.
import { Window } from "happy-dom";

globalThis.window = new Window();
globalThis.document = window.document;
globalThis.navigator ??= window.navigator;

const { createElement, useState } = await import("react");
const { flushSync } = await import("react-dom");
const { createRoot } = await import("react-dom/client");
const { Client } = await import("@langchain/langgraph-sdk");

const human = (content) => ({ messages: [{ type: "human", content }] });

function sdk({ assistantId, threadId, ...connection }) {
  const client = new Client(connection);
  const closing = new AbortController();
  const options = { streamMode: ["values", "messages-tuple"], signal: closing.signal };
  const state = { threadId, messages: [], isLoading: false };

  async function follow(start) {
    state.isLoading = true;
    try {
      state.threadId ??= (await client.threads.create()).thread_id;
      for await (const { event, data } of await start()) {
        if (event === "error") state.error = data;
        if (event === "values") Object.assign(state, { messages: data.messages, interrupt: data.__interrupt__?.[0] });
        if (event !== "messages") continue;
        const known = state.messages.find(({ id }) => id === data[0].id);
        if (known) known.content += data[0].content;
        else state.messages.push(data[0]);
      }
    } catch (error) {
      if (!closing.signal.aborted) state.error = error;
    }
    state.isLoading = false;
  }

  async function* rejoin() {
    const [run] = await client.runs.list(threadId, { limit: 1 });
    yield* client.runs.joinStream(threadId, run.run_id, { ...options, lastEventId: "-1" });
  }

  const run = (more) => follow(() => client.runs.stream(state.threadId, assistantId, { ...options, ...more }));
  if (threadId) follow(rejoin);
  return {
    state: () => state,
    say: (text, checkpoint) => run({ input: text && human(text), checkpoint }),
    respond: (resume) => run({ command: { resume } }),
    close: () => closing.abort(),
  };
}

function mount(useStream, options) {
  let latest;
  function Page() {
    const [threadId, onThreadId] = useState(options.threadId ?? null);
    const stream = useStream({ ...options, threadId, onThreadId });
    const { messages, interrupt, isLoading, error } = stream;
    latest = { stream, threadId, messages, interrupt, isLoading, error };
    return null;
  }
  const root = createRoot(document.createElement("div"));
  flushSync(() => root.render(createElement(Page)));
  return { state: () => latest, close: () => root.unmount() };
}

async function classicHook(options) {
  const { useStream } = await import("@langchain/langgraph-sdk/react");
  const page = mount(useStream, { ...options, reconnectOnMount: true, fetchStateHistory: { limit: 100 } });
  return {
    ...page,
    say: (text, checkpoint) => page.state().stream.submit(text && human(text), { checkpoint }),
    respond: (resume) => page.state().stream.submit(null, { command: { resume } }),
  };
}

async function commandsHook(options) {
  const { useStream } = await import("@langchain/react");
  const page = mount(useStream, options);
  return {
    ...page,
    say: (text, checkpoint) => page.state().stream.submit(text && human(text), { forkFrom: checkpoint?.checkpoint_id }),
    respond: (answer) => page.state().stream.respond(answer, { interruptId: page.state().interrupt.id }),
  };
}

export const clients = { sdk, "classic-hook": classicHook, "commands-hook": commandsHook };
