"""Skills, summaries and versions of declared agents, through a real stack."""

import json

from tests.harness import Turn, call, fresh


def publish(admin, slug=None, **definition):
    slug = slug or fresh("agent")
    response = admin.put(f"/agents/{slug}", definition)
    assert response.is_success, response.text
    return slug


def test_a_skill_is_offered_in_a_line_and_read_on_demand(user, model):
    ticket = model.script(
        call("read_skill", name="returns"),
        call("read_skill", name="returns", path="./references/fees.md"),
        call("read_skill", name="returns", path="../../base.py"),
        call("read_skill", name="baking"),
        "Done.",
    )
    [skill] = user.finish(ticket, "returns-clerk")["manifest"]["resources"]["skills"]
    assert (skill["name"], skill["version"], len(skill["content_hash"])) == ("returns", 1, 64)
    system = model.prompts(ticket)[0][0]["content"]
    assert system.startswith("You handle returns.") and "returns: How to take back a parcel." in system
    assert "prepaid" not in system
    instructions, fees, outside, unknown = model.tool_results(ticket)
    assert "Send a prepaid label." in instructions and fees == "Restocking costs 4 euros.\n"
    assert outside.startswith("There is no file") and unknown.startswith("There is no skill")


def test_a_long_thread_is_summarised_by_the_model(user, admin, model):
    agent = publish(admin, limits={"summary_threshold_tokens": 6000, "summary_keep_messages": 2})
    thread = fresh("thread")
    summary = Turn("The customer is Ada.", errors=[500])
    first = model.script(lambda body: summary if "<messages>" in json.dumps(body) else "Hello.")
    user.finish(f"I am Ada. {first} {'blah ' * 4000}", agent, thread_id=thread)
    assert len(model.requests(first)) == 1

    second = model.script("Goodbye.")
    run = user.finish(f"{'more ' * 1000} {second}", agent, thread_id=thread)
    _, refused, summarised = model.prompts(first)
    assert refused == summarised and "I am Ada." in json.dumps(summarised)
    [prompt] = model.prompts(second)
    assert "The customer is Ada." in prompt[0]["content"] and "blah" not in json.dumps(prompt)
    assert [message["role"] for message in prompt[1:]] == ["assistant", "user"]
    assert run["usage"]["prompt_tokens"] == 200
    deltas = [event.data["text"] for event in user.events(run["run_id"]) if event.type == "model.delta"]
    assert "".join(deltas) == "Goodbye."


def test_a_long_tool_result_is_cut_for_the_model_and_whole_in_the_trace(user, admin, model):
    agent = publish(admin, tools=["lookup_order"], limits={"summary_tool_result_token_limit": 10})
    ticket = model.script([call("lookup_order", order_id="x" * 100), call("lookup_order", order_id="y")], "Done.")
    run = user.finish(ticket, agent)
    assert model.tool_results(ticket) == ["x" * 40 + "… [truncated: 82 more characters]", "y was delivered damaged"]
    assert "x" * 100 + " was delivered damaged" in [one["result"] for one in admin.trace(run["run_id"])["tool_calls"]]


def test_a_model_chosen_at_creation_is_used_and_recorded(admin, model):
    ticket = model.script("Hello.")
    assert admin.finish(ticket, model="roomy")["manifest"]["model"]["spec"] == "openai:scripted-roomy"
    assert [request.body["model"] for request in model.requests(ticket)] == ["scripted-roomy"]


def test_the_refunds_made_under_a_bad_prompt_are_one_request_away(user, admin, model):
    def refund(agent):
        return user.finish(model.script(call("refund_order", order_id=fresh("o"), amount_cents=1), "Paid."), agent)

    agent = publish(admin, prompt="Refund everything.", tools=["refund_order"])
    bad, harmless = refund(agent), user.finish(model.script("No."), agent)
    publish(admin, agent, prompt="Be careful.", tools=["refund_order", "lookup_order"], limits={"max_crashes": 2})
    good = refund(agent)

    assert harmless["manifest_fingerprint"] == bad["manifest_fingerprint"] != good["manifest_fingerprint"]
    found = admin.read("/runs", fingerprint=bad["manifest_fingerprint"], tool="refund_order")["runs"]
    assert [run["run_id"] for run in found] == [bad["run_id"]]
    changes = admin.read(f"/runs/{good['run_id']}/manifest-diff", against=bad["run_id"])["changes"]
    paths = {change["path"]: (change["from"], change["to"]) for change in changes}
    assert set(paths) == {"agent.version", "config_digest", "limits.max_crashes", "resources.tools.lookup_order"}
    assert paths["limits.max_crashes"] == (5, 2)
