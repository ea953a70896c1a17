import json

import grpc
import pytest

from runstead.internal.v1.apply_pb2 import ApplyProjectRequest
from runstead.internal.v1.apply_pb2_grpc import ApplyServiceStub
from runstead.internal.v1.resolve_pb2 import DescribeAgentRequest, ResolveAgentsRequest
from runstead.internal.v1.resolve_pb2_grpc import ResolveServiceStub
from tests.harness import fresh


def prompts(resolved):
    return [json.loads(agent.definition_json)["prompt"] if agent.HasField("pin") else None for agent in resolved]


def test_a_batch_is_answered_in_order_and_each_org_gets_its_own(admin, operator, org, resolve, slug):
    other = fresh("org")
    operator.put(f"/agents/{slug}?shared=true", {"prompt": "Shared."})
    admin.put(f"/agents/{slug}", {"prompt": "Ours."})
    resolved = resolve((other, slug), (org, "absent"), (org, slug), (other, slug))
    assert prompts(resolved) == ["Shared.", None, "Ours.", "Shared."]
    assert [agent.pin.shared for agent in resolved] == [True, False, False, True]


def test_a_publication_holds_at_once_but_not_for_a_pinned_run(admin, operator, org, resolve, slug):
    operator.put(f"/agents/{slug}?shared=true", {"prompt": "Shared."})
    [started] = resolve((org, slug))
    for prompt in ("First.", "Second."):
        admin.put(f"/agents/{slug}", {"prompt": prompt})
        assert prompts(resolve((org, slug))) == [prompt]
    pins = [started.pin, {"version": 1}, {"version": 3}]
    assert prompts(resolve(*[(org, slug, pin) for pin in pins])) == ["Shared.", "First.", None]


def test_a_shared_agent_resolves_only_for_orgs_with_access_to_what_it_needs(org, resolve):
    patron, other = resolve(("manifest-patron", "manifest-vip"), (org, "manifest-vip"))
    assert patron.HasField("pin") and not other.HasField("pin")


def test_a_run_may_choose_only_a_model_that_its_org_is_offered(stack, org):
    def describe(org_id, slug, model):
        request = DescribeAgentRequest(agent={"org_id": org_id, "slug": slug}, model=model)
        with stack.channel("manifest") as channel:
            return ResolveServiceStub(channel).DescribeAgent(request, metadata=stack.credentials("run-api"))

    assert describe("manifest-patron", "support", "manifest-premium").declared
    with pytest.raises(grpc.RpcError, match="offers no model 'manifest-premium'"):
        describe(org, "support", "manifest-premium")
    with pytest.raises(grpc.RpcError, match="no agent 'absent'"):
        describe(org, "absent", "")


def test_each_internal_call_takes_only_its_own_token(stack, operator):
    with stack.channel("manifest") as channel:
        for method, request, metadata in [
            (ApplyServiceStub(channel).ApplyProject, ApplyProjectRequest(agents={"a": "?"}), operator.metadata),
            (
                ApplyServiceStub(channel).ApplyProject,
                ApplyProjectRequest(agents={"a": "?"}),
                stack.credentials("worker"),
            ),
            (ResolveServiceStub(channel).ResolveAgents, ResolveAgentsRequest(), stack.credentials("run-api")),
        ]:
            assert method.future(request, metadata=metadata).code() == grpc.StatusCode.UNAUTHENTICATED
