"""A tool loop on the google-genai SDK."""

from google.genai import Client
from google.genai.types import FunctionDeclaration, GenerateContentConfig, Part, Tool

import toolbox

TOOL = FunctionDeclaration(
    name=toolbox.NAME, description=toolbox.DESCRIPTION, parameters_json_schema=toolbox.SCHEMA
)
CONFIG = GenerateContentConfig(
    system_instruction=toolbox.SYSTEM, tools=[Tool(function_declarations=[TOOL])]
)


def agent(prompt: str, stream: bool) -> None:
    client = Client()
    chat = client.chats.create(model="gemini-test", config=CONFIG)
    message = [Part(text=prompt)]
    while message:
        chunks = chat.send_message_stream([*message]) if stream else [chat.send_message([*message])]
        parts = [part for chunk in chunks for part in chunk.parts or []]
        if text := "".join(part.text or "" for part in parts):
            print(text)
        message = [
            Part.from_function_response(
                name=call.name or "", response={"output": toolbox.run(call.name, call.args)}
            )
            for part in parts
            if (call := part.function_call)
        ]


toolbox.main(agent)
