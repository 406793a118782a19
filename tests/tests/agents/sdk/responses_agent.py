"""A tool loop on the openai SDK's Responses."""

import json
from typing import cast

from openai import OpenAI
from openai.types.responses import FunctionToolParam, Response, ResponseInputItemParam

import toolbox

MODEL = "gpt-test"
TOOL = FunctionToolParam(
    type="function",
    name=toolbox.NAME,
    description=toolbox.DESCRIPTION,
    parameters=toolbox.SCHEMA,
    strict=True,
)


def ask(client: OpenAI, history: list[ResponseInputItemParam], stream: bool) -> Response:
    if not stream:
        return client.responses.create(
            model=MODEL, instructions=toolbox.SYSTEM, tools=[TOOL], input=history
        )
    with client.responses.stream(
        model=MODEL, instructions=toolbox.SYSTEM, tools=[TOOL], input=history
    ) as events:
        # This is the closing event's summary, whatever the events before it said.
        return events.get_final_response()


def agent(prompt: str, stream: bool) -> None:
    client = OpenAI()
    history: list[ResponseInputItemParam] = [{"role": "user", "content": prompt}]
    while True:
        reply = ask(client, history, stream)
        if reply.output_text:
            print(reply.output_text)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return
        history.extend(cast(ResponseInputItemParam, item.to_dict()) for item in reply.output)
        for call in calls:
            output = toolbox.run(call.name, json.loads(call.arguments))
            history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": output}
            )


toolbox.main(agent)
