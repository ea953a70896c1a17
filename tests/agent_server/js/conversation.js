// One conversation through one client. `test_javascript.py` scripts the model, and gives the arguments as JSON.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { Client } from "@langchain/langgraph-sdk";

import { clients } from "./clients.js";

const { client, apiUrl, user, approver, tickets } = JSON.parse(process.argv[2]);
const open = (apiKey, threadId) => clients[client]({ apiUrl, apiKey, threadId, assistantId: "lg_chat" });
const textOf = ({ content }) => (typeof content === "string" ? content : content.map(({ text }) => text).join(""));
const describe = (message) => (message.type === "tool" ? "(result)" : textOf(message) || "(call)");

async function until(read, expected) {
  const deadline = Date.now() + 40_000;
  while (!isDeepStrictEqual(read(), expected) && Date.now() < deadline) await sleep(10);
  assert.deepEqual(read(), expected);
}

function shows(view, texts, isLoading = false) {
  return until(() => {
    assert.ifError(view.state().error);
    return [view.state().messages.map(describe), view.state().isLoading];
  }, [texts, isLoading]);
}

/** The newest checkpoint that has this many messages, and this node next. */
async function checkpointAt(length, node) {
  const history = await new Client({ apiUrl, apiKey: user }).threads.getHistory(threadId, { limit: 100 });
  return history.find(({ values, next }) => values.messages?.length === length && next[0] === node).checkpoint;
}

// Chat.
let view = await open(user);
await view.say(tickets.greeting);
const greeted = [tickets.greeting, "Hello."];
await shows(view, greeted);
const { threadId } = view.state();

// Leave while the model stalls after its first piece, and come back.
view.say(tickets.stalling);
await shows(view, [...greeted, tickets.stalling, "First piece,"], true);
view.close();
view = await open(user, threadId);
await shows(view, [...greeted, tickets.stalling, "First piece,"], true);
console.log("rejoined");
await shows(view, [...greeted, tickets.stalling, "First piece, and the rest."]);

// Edit that message into one that pays.
await view.say(tickets.paying, await checkpointAt(2, undefined));
const paying = [...greeted, tickets.paying, "(call)", "(result)"];
await shows(view, [...paying, "Paid."]);

// Regenerate the turn: the model makes the call anew, and gets the first receipt.
const first = view.state().messages[4];
await view.say(undefined, await checkpointAt(3, "model"));
await shows(view, [...paying, "Paid, as I said."]);
const second = view.state().messages[4];
assert.notEqual(second.tool_call_id, first.tool_call_id);
assert.equal(textOf(second), textOf(first));

// A large refund waits for a second person.
await view.say(tickets.large);
const asked = [...paying, "Paid, as I said.", tickets.large, "(call)"];
const actionOf = (one) => one.state().interrupt?.value.action_requests[0].name;
await shows(view, asked);
await until(() => actionOf(view), "refund_order");
const review = await open(approver, threadId);
await shows(review, asked);
await until(() => actionOf(review), "refund_order");
await review.respond({ decisions: [{ type: "approve" }] });
await shows(review, [...asked, "(result)", "Approved and paid."]);
await until(() => actionOf(review), undefined);
process.exit(0);
