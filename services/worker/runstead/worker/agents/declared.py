"""The graph of an agent that is declared as a model, a prompt, tools and skills."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from runstead.internal.project import AgentDefinition, Limits
from runstead.internal.v1.resolve_pb2 import ResolvedSkill
from runstead.worker.agents.recovery import ErrorRecovery
from runstead.worker.agents.skills import offer_skills, skill_reader
from runstead.worker.agents.summaries import summary_middleware
from runstead.worker.graphs.factories import Graph
from runstead.worker.runtime.outcomes import Failed, Stop


@dataclass
class DeclaredAgent:
    model: BaseChatModel
    prompt: str
    tools: list[BaseTool]
    limits: Limits

    def open_graph(self, *_: object) -> AbstractAsyncContextManager[Graph]:
        """It is the same for every run, whatever the run's config, store and context."""
        return nullcontext(self.graph)

    @cached_property
    def graph(self) -> Graph:
        return create_agent(
            self.model,
            self.tools,
            system_prompt=self.prompt or None,
            middleware=[
                *summary_middleware(self.model, self.limits),
                ErrorRecovery(self.limits.model_retry_times),
            ],
        )


def declare(
    definition: AgentDefinition, model: BaseChatModel, tools: list[BaseTool], skills: Sequence[ResolvedSkill]
) -> DeclaredAgent:
    prompt = definition.prompt
    if skills:
        prompt = f"{prompt}\n\n{offer_skills(skills)}".lstrip()
        tools = [*tools, skill_reader(skills)]
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise Stop(
                Failed("agent_error", f"the agent's tools, MCP servers and skills offer {count} tools named {name!r}")
            )
    return DeclaredAgent(model, prompt, sorted(tools, key=lambda tool: tool.name), definition.limits)
