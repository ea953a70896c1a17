"""A private JetStream, on loopback and behind a password: one server, or a cluster."""

import json
from pathlib import Path

from runstead._local.devstack.child import Child
from runstead._local.devstack.data_dir import DataDir, write_private
from runstead._local.devstack.ports import HOST, Ports
from runstead._local.devstack.programs import Say, find_nats


def nats_url(data_dir: DataDir, port: int) -> str:
    return f"nats://runstead:{data_dir.secrets['nats']}@{HOST}:{port}"


def nats_servers(data_dir: DataDir, count: int, ports: Ports, say: Say) -> list[Child]:
    """Server N, counting from 1, keeps its streams in `nats/N`."""
    program = find_nats(say)
    home = data_dir.path / "nats"
    home.mkdir(0o700, exist_ok=True)
    login = {"user": "runstead", "password": data_dir.secrets["nats"]}
    route_ports = [ports.reserve() for _ in range(count)]
    servers = []
    for replica, route_port in enumerate(route_ports):
        port, monitor_port = ports.reserve(), ports.reserve()
        config = {
            "server_name": f"nats-{replica + 1}",
            "listen": f"{HOST}:{port}",
            "http": f"{HOST}:{monitor_port}",
            "authorization": login,
        }
        if count > 1:
            routes = [nats_url(data_dir, other) for other in route_ports if other != route_port]
            listen = f"{HOST}:{route_port}"
            cluster = {"name": "runstead", "listen": listen, "authorization": login, "routes": routes}
            # Clients keep to the addresses that they were given, which may be those of proxies.
            config["cluster"] = {**cluster, "no_advertise": True}
        file = home / f"{replica + 1}.conf"
        write_private(file, json.dumps(config, indent=2))
        command: list[str | Path] = [program, "--config", file, "--jetstream", "--store_dir", file.with_suffix("")]
        servers.append(
            Child(
                "nats", replica, command, {}, data_dir.logs, port=port, probe_port=monitor_port, probe_path="/healthz"
            )
        )
    return servers
