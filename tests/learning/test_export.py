import json

import pytest

from runstead.run_api.learning.examples import chat_example
from runstead.run_api.learning.masking import mask
from tests.harness import Turn, call, fresh, together, until


def export(caller, **query):
    response = caller.get("/export", params=query)
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.text.splitlines()]


def check_format(example):
    """The rules that OpenAI documents for a line of a chat fine-tuning file."""
    assert example.keys() <= {"messages", "tools", "parallel_tool_calls"}
    assert all(tool["type"] == "function" and tool["function"]["name"] for tool in example.get("tools", ()))
    assert example["messages"][-1]["role"] == "assistant"
    unanswered = set()
    for message in example["messages"]:
        assert message.keys() <= {"role", "content", "name", "weight", "tool_calls", "tool_call_id"}
        assert message["role"] in ("system", "user", "assistant", "tool")
        assert isinstance(message.get("content"), str) or message["tool_calls"]
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered
        for one in message.get("tool_calls", ()):
            assert one["type"] == "function" and isinstance(json.loads(one["function"]["arguments"]), dict)
            unanswered.add(one["id"])


def test_a_run_is_exported_whole_masked_and_audited(model, user, auditor):
    ticket = model.script(call("lookup_order", order_id="ada@example.com"), Turn(text="Done.", errors=[500]))
    user.finish(f"{ticket} My card is 4111 1111 1111 1111.")
    [example] = export(auditor)
    check_format(example)
    assert [message["role"] for message in example["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert "lookup_order" in [tool["function"]["name"] for tool in example["tools"]]
    assert example["messages"][1]["content"].endswith("My card is [CARD].")
    assert example["messages"][2]["tool_calls"][0]["function"]["arguments"] == '{"order_id":"[EMAIL]"}'
    assert "ada@example.com" not in str(example)
    assert "ada@example.com" in str(export(auditor, unmasked="true"))

    def audited():
        return [entry["details"].get("unmasked") for entry in auditor.read("/audit", action="runs.exported")["entries"]]

    until(lambda: audited() == [True, None])


def test_duplicates_replays_and_other_orgs_are_left_out(stack, model, user, admin):
    ticket = model.script(call("lookup_order", order_id="A-1"), "Done.")
    stranger = stack.caller(fresh("org"), "user")
    runs = together(
        lambda: user.finish(ticket), lambda: user.finish(ticket), lambda: stranger.finish(model.script("No."))
    )
    admin.put("/agents/support", {"model": "default", "prompt": "Other.", "tools": ["lookup_order"]}).raise_for_status()
    replay = admin.post(f"/runs/{runs[0]['run_id']}/replay", {"idempotency_key": "again"}).json()
    admin.reach(replay["run_id"], "succeeded")
    assert len(export(admin)) == 1


def test_feedback_selects_runs_and_a_correction_makes_a_pair(stack, model, user, auditor, tmp_path):
    feedback = {
        "Kind.": {"score": 1, "labels": ["best"]},
        "Rude.": {"score": 0, "correction": "Polite."},
        "Plain.": None,
    }
    for answer, given in feedback.items():
        run_id = user.finish(model.script(answer))["run_id"]
        if given:
            user.post(f"/runs/{run_id}/feedback", given).raise_for_status()

    def answers(**query):
        return [example["messages"][-1]["content"] for example in export(auditor, **query)]

    assert answers() == ["Plain.", "Rude.", "Kind."]
    assert answers(min_score=0.5) == answers(label="best") == ["Kind."]
    assert answers(max_score=0.5) == ["Rude."]
    assert answers(agent="another") == answers(status="failed") == []

    file = tmp_path / "pairs.jsonl"
    done = stack.cli("export", "--format", "preference", "-o", file, "--url", auditor.url, "--token", auditor.token)
    assert (done.returncode, done.stderr) == (0, "Exported 1 example.\n")
    pair = json.loads(file.read_text())
    assert [message["role"] for message in pair["input"]["messages"]] == ["system", "user"]
    assert pair["preferred_output"] == [{"role": "assistant", "content": "Polite."}]
    assert pair["non_preferred_output"] == [{"role": "assistant", "content": "Rude."}]


def test_a_broken_call_is_not_learnt_and_an_unanswered_one_drops_the_example():
    broken = {"id": "x", "function": {"name": "refund", "arguments": '{"amount": 12'}}
    asked = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "", "tool_calls": [broken]}]
    reply = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Oh."}]}
    example = chat_example([*asked, {"role": "tool", "tool_call_id": "x", "content": "Error."}, reply], [], mask)
    check_format(example)
    assert (example["messages"][1]["weight"], example["messages"][-1]["content"]) == (0, "Oh.")
    assert chat_example([*asked, reply], [], mask) is None


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to Ada.L+shop@mail.example.co.uk.", "Write to [EMAIL]."),
        ("邮箱是ada@example.com，电话13812345678。", "邮箱是[EMAIL]，电话[PHONE]。"),
        ("Call +44 20 7946 0958, (415) 555-0132 or 020 7946 0958.", "Call [PHONE], [PHONE] or [PHONE]."),
        ("4111-1111-1111-1111 and 3782 822463 10005", "[CARD] and [CARD]"),
        ("Order 4111111111111112 of 2030-01-31 09:30, due 01.02.2030, cost 1250.00", None),
    ],
)
def test_masking_hides_contact_details_and_cards_but_not_orders_or_dates(text, masked):
    assert mask(text) == (masked or text)
