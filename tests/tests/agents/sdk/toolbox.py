"""The one tool that every SDK's agent has, and their command line."""

import argparse
import subprocess
from collections.abc import Callable, Mapping

SYSTEM = "You are a coding agent."
NAME = "shell"
DESCRIPTION = "Runs a shell command and returns its output."
SCHEMA: dict[str, object] = {
    "type": "object",
    "properties": {"command": {"type": "string"}},
    "required": ["command"],
    "additionalProperties": False,
}


def run(name: str | None, arguments: Mapping[str, object] | None) -> str:
    if name != NAME or arguments is None:
        return f"There is no tool named {name}."
    done = subprocess.run(
        ["sh", "-c", str(arguments["command"])], capture_output=True, text=True, check=False
    )
    return done.stdout + done.stderr


def main(agent: Callable[[str, bool], None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("prompt")
    args = parser.parse_args()
    agent(args.prompt, args.stream)
