"""The workload as Aegra runs it."""

from bench.agents.pipe import tune_collector
from bench.agents.workload import refund_agent

graph = refund_agent()
tune_collector()
