"""What `runstead apply` calls."""

from runstead.internal.identity import EVERY_ORG, PLATFORM
from runstead.internal.project import AgentDefinition, Skill
from runstead.internal.project.documents import parse_json
from runstead.internal.rpc.server import Context
from runstead.internal.v1 import apply_pb2 as pb
from runstead.internal.v1 import apply_pb2_grpc
from runstead.manifest import agents, catalogue, settings, skills
from runstead.manifest.publishing import Publisher


class ApplyServicer(apply_pb2_grpc.ApplyServiceServicer):
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    async def ApplyProject(self, request: pb.ApplyProjectRequest, _: Context) -> pb.ApplyProjectResponse:
        response, bindings = pb.ApplyProjectResponse(), []
        async with self._publisher.publishing(EVERY_ORG, PLATFORM) as publication:
            await catalogue.replace(publication, request.catalogue)
            settings.replace(publication, request.settings)
            for folder in request.skills:
                binding, created = await skills.publish(publication, Skill.from_files(folder.files))
                response.skills.add(name=binding["name"], version=binding["version"], created=created)
                bindings.append(binding)
            for slug, text in sorted(request.agents.items()):
                row, created = await agents.publish(publication, slug, parse_json(slug, text).validate(AgentDefinition))
                response.agents.add(name=slug, version=row["version"], created=created)
            response.withdrawn_agents.extend(await agents.withdraw_all_but(publication, list(request.agents)))
            # Last, so that an agent whose definition and skill both changed gets one version and not two.
            for row in await agents.follow_skills(publication, bindings):
                response.agents.add(name=row["slug"], version=row["version"], created=True)
        return response
