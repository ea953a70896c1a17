// What a run's events tell, in the shape of its trace. Anybody who may read the run can have this much, as it happens.

import { follow } from "../api/follow.js";
import { useEffect, useMemo, useState } from "../ui/preact.js";

const REDRAW_MS = 40;

export function useActivity(run) {
  const [, redraw] = useState();
  const activity = useMemo(() => new Activity(), [run.run_id]);

  useEffect(() => {
    if (run.erased_at) return undefined;
    let timer;
    const redrawSoon = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        redraw({});
      }, REDRAW_MS);
    };
    const onEvent = (event) => {
      activity.add(event);
      redrawSoon();
    };
    const onConnection = (state) => {
      activity.connection = state;
      redrawSoon();
    };
    return follow(run.run_id, onEvent, onConnection);
  }, [activity, run.erased_at]);

  return activity;
}

class Activity {
  connection = "connecting";
  /** Moves with each event after which the run or its trace is worth reading again. */
  version = 0;
  events = [];
  attempts = [];
  steps = [];
  model_calls = [];
  tool_calls = [];
  decisions = [];
  /** The model calls, tool calls and decisions together, in order. */
  story = [];

  add(event) {
    const { type, at, data } = event;
    this.events.push(event);
    if (type !== "model.delta" && type !== "custom.event") this.version = event.sequence;
    const [subject, verb] = type.split(".");
    const start = { ...data, status: "running", started_at: at, attempt: this.attempts.at(-1)?.attempt };
    if (subject === "run") this.#addToRun(verb, data, at);
    else if (subject === "step") this.#addToStep(verb, data, start);
    else if (subject === "model") this.#addToModelCall(verb, data, start);
    else if (subject === "tool") this.#addToToolCall(verb, data, start);
    else if (subject === "decision") this.#addDecision(data, at);
  }

  #addToRun(verb, data, at) {
    const attempt = this.attempts.at(-1);
    const outcomes = { waiting: "paused", requeued: { crashed: "crashed", waiting: "paused" }[data.reason] ?? "released" };
    if (verb === "started") {
      this.attempts.push({ attempt: data.attempt, started_at: at });
    } else if (attempt && !attempt.outcome && !["resumed", "cancel_requested"].includes(verb)) {
      Object.assign(attempt, { ended_at: at, outcome: outcomes[verb] ?? verb });
      for (const call of [...this.steps, ...this.model_calls]) if (call.status === "running") call.status = "abandoned";
    }
    for (const pending of data.pending ?? []) {
      if (!this.decisions.some((known) => known.pending_id === pending.pending_id)) {
        this.decisions.push({ ...pending, question: pending.value, value: null });
      }
    }
  }

  /** A step gets no duration: an event's time is that of its commit, which often holds both ends of the step. */
  #addToStep(verb, data, start) {
    if (verb === "started") this.steps.push(start);
    else Object.assign(this.steps.findLast((known) => known.step === data.step) ?? {}, data);
  }

  #addToModelCall(verb, data, start) {
    const call =
      this.model_calls.findLast((known) => known.model_call_id === data.model_call_id) ??
      this.#begin(this.model_calls, { ...start, text: "" });
    if (verb === "delta") call.text += data.text;
    else if (verb !== "started") Object.assign(call, { status: "succeeded" }, data);
  }

  #addToToolCall(verb, data, start) {
    const call = this.tool_calls.findLast((known) => known.call_id === data.call_id) ?? this.#begin(this.tool_calls, start);
    Object.assign(call, { status: verb === "started" ? "running" : "succeeded" }, data);
  }

  #addDecision(data, at) {
    const decision = this.decisions.find((known) => known.pending_id === data.pending_id) ?? {};
    this.story.push(Object.assign(decision, data, { decided_at: at }));
  }

  #begin(calls, call) {
    call.step = this.steps.at(-1)?.step; // a guess where steps run side by side: events do not name a call's step
    calls.push(call);
    this.story.push(call);
    return call;
  }
}
