"""The chart as Helm renders it, and the programs that read it."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm"
PRODUCTION = ("--values", ROOT / "deploy" / "production.yaml")
POOL = ("--set", "workerPools.reports.orgs={initech,hooli}")
SERVICES = ("gateway", "run-api", "dispatcher", "worker", "manifest", "audit")
NAMESPACE = "agents"


def program(name):
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}:{os.environ['PATH']}")
    assert found, f"{name} is not installed: run scripts/install-test-tools"
    return found


def run(name, *arguments, kubeconfig=os.devnull, check=True, **options):
    """Nothing of the caller's environment is passed on, so no test can reach a cluster of theirs."""
    command = [program(name), *map(str, arguments)]
    env = {"KUBECONFIG": str(kubeconfig), "HOME": str(Path(kubeconfig).parent)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def sets(*assignments):
    return tuple(word for assignment in assignments for word in ("--set", assignment))


@functools.cache
def render(*arguments):
    return Manifests(run("helm", "template", "runstead", CHART, "--namespace", NAMESPACE, *arguments).stdout)


class Manifests:
    def __init__(self, text):
        self.all = [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]

    def of_kind(self, *kinds):
        """By component."""
        return {
            document["metadata"]["labels"]["app.kubernetes.io/component"]: document
            for document in self.all
            if document["kind"] in kinds
        }

    def named(self, kind, name):
        [found] = [
            document for document in self.all if (document["kind"], document["metadata"]["name"]) == (kind, name)
        ]
        return found

    @property
    def pods(self):
        owners = self.of_kind("Deployment", "StatefulSet", "Job")
        return {**{name: owner["spec"]["template"] for name, owner in owners.items()}, **self.of_kind("Pod")}

    def container(self, component):
        [only] = self.pods[component]["spec"]["containers"]
        return only

    def variables(self, component):
        """Each variable's value, or the `secretKeyRef` that it comes from."""
        return {
            variable["name"]: variable["value"] if "value" in variable else variable["valueFrom"]["secretKeyRef"]
            for variable in self.container(component)["env"]
        }

    def behind(self, service):
        """The one component that a Service selects, and the port of its container."""
        [port] = service["spec"]["ports"]
        [component] = [name for name, pod in self.pods.items() if selects(service["spec"]["selector"], pod)]
        return component, self.port(component, port["targetPort"])

    def port(self, component, name):
        [number] = [port["containerPort"] for port in self.container(component)["ports"] if port["name"] == name]
        return number


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()


def address_of(service):
    return f"{service['metadata']['name']}.{NAMESPACE}.svc.cluster.local:{service['spec']['ports'][0]['port']}"
