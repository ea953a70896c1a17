"""Files in a run's input, output and tool results."""

import base64
import contextlib
import hashlib
import json
import random
import re

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runstead.client import Client, Refusal
from runstead.gateway.admission import Admission
from runstead.internal import attachments
from runstead.internal.limits import dump_json
from runstead.v1.run_service_pb2 import CreateRunRequest, GetAttachmentRequest
from runstead.v1.run_service_pb2_grpc import RunServiceStub
from tests.harness import call, fresh

MIB = 1024 * 1024
REFERENCE = re.compile(r"attachment:([0-9a-f]{64})")
TABLES = ("agent_runs", "attachments", "checkpoints", "checkpoint_writes", "contents", "run_events", "tool_calls")


def photo(size, seed=0):
    return random.Random(seed).randbytes(size)


def encoded(file):
    return base64.b64encode(file).decode()


def with_photo(text, file):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(file)}"}}
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": text}, image]}]}


def stored_bytes(stack, org):
    """Before any compression."""
    size = "SELECT coalesce(sum({}), 0) FROM run_api.{} AS t WHERE org_id = $1"
    has_body = ("attachments", "checkpoints", "checkpoint_writes", "contents")
    return sum(
        stack.sql(size.format("length(body)" if table in has_body else "length(t::text)", table), org)[0][0]
        for table in TABLES
    )


def download(caller, run_id, shown):
    return caller.get(f"/runs/{run_id}/attachments/{REFERENCE.search(json.dumps(shown))[1]}")


@pytest.mark.parametrize("agent", ["attachments-agent", "models-own"])
def test_a_photo_reaches_every_request_and_is_stored_once(stack, org, admin, model, agent):
    file, thread = photo(7_800_000), fresh("thread")
    first, second = model.script(call("lookup_order", order_id="A-1"), "A cat."), model.script("The same cat.")
    runs = [admin.finish(with_photo(ticket, file), agent, thread_id=thread) for ticket in (first, second)]
    prompts = [*model.prompts(first), *model.prompts(second)]
    assert [json.dumps(prompt).count(encoded(file)) for prompt in prompts] == [1, 1, 2]
    assert 10_400_000 < stored_bytes(stack, org) < 10_450_000

    run_id = runs[1]["run_id"]
    for path in ("/runs", "/export", *(f"/runs/{run_id}{part}" for part in ("", "/events", "/trace"))):
        assert 100 < len(admin.get(path).content) < 20_000, path
    for shown in runs[1]["input"], admin.trace(run_id)["model_calls"][0]["prompt"]:
        response = download(admin, run_id, shown)
        assert (response.content, response.headers["content-type"]) == (file, "image/png")
    assert response.headers["content-security-policy"] == "sandbox"


@pytest.mark.parametrize(
    "file",
    [
        encoded(photo(3 * (10 * MIB - 100) // 4)),
        'Ein "langer" Text.\n绿 ' * 80_000,
        [{"row": row, "note": "n" * 400} for row in range(3000)],
        "attachment:" + "0" * 64,
    ],
    ids=["10 MiB of base64", "text", "rows", "like a reference"],
)
def test_a_graph_gets_its_input_back_after_a_pause_and_can_return_it(user, file):
    run_id = user.start({"file": file}, "attachments-digest")
    user.decide(run_id, user.pending(run_id)[0], "answer", value="yes")
    run = user.reach(run_id, "succeeded")
    [listed] = user.read("/runs")["runs"]
    assert len(json.dumps(listed)) < 5000
    fetched = download(user, run_id, listed["output"]).content
    output = json.loads(fetched) if isinstance(file, list) else run["output"]
    assert output["digest"] == hashlib.sha256(repr(file).encode()).hexdigest()
    assert output["file"] == file or file in (encoded(fetched), fetched.decode(errors="replace"))


def test_a_gateway_holds_a_bounded_amount_of_uploads():
    admission = Admission(max_requests=1, max_streams=1)
    with contextlib.ExitStack() as requests:
        for size in [10 * MIB] * 14 + [MIB] * 300:
            requests.enter_context(admission.room_for_body())(size)
        with pytest.raises(Refusal, match="128 MiB of uploads"), admission.room_for_body() as make_room:
            make_room(4 * MIB)
    with admission.room_for_body() as make_room:
        make_room(129 * MIB)


def test_a_single_run_shows_a_small_file_in_place(user, model):
    given = with_photo(model.script("A cat."), photo(200_000))
    created = user.create(given, "attachments-agent").json()
    assert created["input"] == user.reach(created["run_id"], "succeeded")["input"] == given
    assert len(user.get("/runs").content) < 5000


def test_a_tools_photo_is_stored_once_and_a_replay_sees_it(stack, org, admin, model):
    ticket = model.script(call("take_photo", seed=7, size=2 * MIB), "A dog.")
    run_id = admin.finish(ticket, "attachments-agent")["run_id"]
    assert stored_bytes(stack, org) < 2 * MIB * 4 / 3 + 50_000
    assert download(admin, run_id, admin.trace(run_id)["tool_calls"]).content == photo(2 * MIB, 7)
    admin.reach(admin.post(f"/runs/{run_id}/replay", {"idempotency_key": "again"}).json()["run_id"], "succeeded")
    original, replayed = (prompt[-1]["content"] for prompt in model.prompts(ticket)[1::2])
    assert replayed == original and original[0]["image_url"]["url"].endswith(encoded(photo(2 * MIB, 7)))


def test_a_picture_from_a_cancelled_turn_reaches_the_next_as_a_picture(admin, model, order):
    calls = [call("take_photo", seed=7, size=100_000), call("refund_order", order_id=order, amount_cents=90_000)]
    run_id = admin.start(model.script(calls), "attachments-agent", thread_id="cancelled")
    admin.pending(run_id)
    admin.cancel(run_id)
    admin.finish(ticket := model.script("A dog."), "attachments-agent", thread_id="cancelled")
    assert model.tool_results(ticket)[0][0]["image_url"]["url"].endswith(encoded(photo(100_000, 7)))


def test_an_mcp_tools_pictures_and_structured_content_reach_the_model(admin, model):
    ticket = model.script([call("look"), call("turn_and_look"), call("count_visitors")], "Somebody is there.")
    admin.finish(ticket, "camera-clerk", tool_approval_mode="always_trust")
    read, performed, counted = model.tool_results(ticket)
    assert read == performed and counted == 'Counted.\n{"visitors": 7}'
    assert read[0]["text"].startswith("The front door.\n[audio left out")
    assert read[1] == {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(photo(500_000))}"}}


def test_erasing_a_thread_removes_its_files_and_those_of_its_replays(stack, org, admin, model):
    ticket, file = model.script("A cat."), photo(100_000)
    erased, kept = (admin.finish(with_photo(ticket, file), "attachments-agent") for _ in range(2))
    shown = admin.read("/runs")
    replay = admin.post(f"/runs/{erased['run_id']}/replay", {"idempotency_key": "again"}).json()
    admin.reach(replay["run_id"], "succeeded")
    assert encoded(file) in json.dumps(model.prompts(ticket)[2])
    admin.post(f"/threads/{erased['thread_id']}/erase").raise_for_status()
    assert [download(admin, run["run_id"], shown).status_code for run in (erased, replay, kept)] == [404, 404, 200]
    assert len(stack.sql("SELECT FROM run_api.attachments WHERE org_id = $1", org)) == 1


def test_a_file_cannot_be_reached_through_another_threads_run(stack, org, user, model):
    user.finish(with_photo(model.script("A cat."), photo(100_000)), "attachments-agent")
    other = stack.caller(org, "user", subject="other")
    assert download(other, other.finish(model.script("Hello."))["run_id"], user.read("/runs")).status_code == 404


def test_grpc_takes_10_mib_from_a_client_with_the_usual_limits(stack, user):
    def create(size):
        text = json.dumps({"file": "x" * (size - len('{"file": ""}'))})
        request = CreateRunRequest(agent="attachments-digest", idempotency_key=fresh("key"), input_json=text)
        return runs.CreateRun(request, metadata=user.metadata).run

    with grpc.insecure_channel(stack.address(), [("grpc.enable_http_proxy", 0)]) as channel:
        runs = RunServiceStub(channel)
        run = create(10 * MIB)
        request = GetAttachmentRequest(run_id=run.run_id, attachment_id=REFERENCE.search(run.input_json)[1])
        assert sum(len(piece.data) for piece in runs.GetAttachment(request, metadata=user.metadata)) == 10 * MIB - 12
        with pytest.raises(grpc.RpcError, match="input has 10485761 bytes; the limit is 10485760"):
            create(10 * MIB + 1)
    user.cancel(run.run_id)


async def test_the_client_downloads_a_file_and_only_the_input_may_be_large(stack, user):
    async with Client(stack.address(), user.token) as client:
        run = await client.create("attachments-digest", {"file": encoded(photo(2 * MIB))})
        assert await client.attachment(run.run_id, run.input["file"]) == photo(2 * MIB)
        await client.cancel(run.run_id)
        with pytest.raises(Refusal, match=r"metadata has \d+ bytes"):
            await client.create("attachments-digest", {}, metadata={"note": "x" * MIB})


FILES = [encoded(photo(size, size)) for size in (12_287, 12_289, 20_000)]
TEXTS = ["", "data:image/png;base64,", "attachment:" + "a" * 64, '"\\\n绿', *FILES]
PIECES = st.integers(0, len(TEXTS) - 1).map(lambda index: TEXTS[index])
DOCUMENTS = st.recursive(
    st.lists(PIECES, max_size=2).map("".join) | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(PIECES, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None)
@given(DOCUMENTS)
def test_any_document_comes_back_as_it_was(document):
    text = dump_json(document)
    detached = attachments.detach_json(text)
    assert detached.attachments.keys() <= attachments.ids_in(detached.body)
    assert attachments.restore_json(detached.body.decode(), detached.attachments) == text
