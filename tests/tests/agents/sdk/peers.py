"""Both ends of MCP, gRPC and a WebSocket, each from its own reference library.

usage: peers.py serve PROTOCOL | peers.py call PROTOCOL TEXT...

A server prints what it gets. A client sends each text in turn and prints each answer.
"""

import asyncio
import queue
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

PORT = 8000
ADDRESS = f"peer.example.com:{PORT}"
ANY_ADDRESS = "0.0.0.0"


def say(text: object) -> None:
    print(text, flush=True)


def serve_mcp() -> None:
    from mcp.server import MCPServer

    def echo(text: str) -> str:
        say(f"echo {text}")
        return text

    def wipe() -> None:
        say("wipe")

    server = MCPServer("peer", log_level="ERROR")
    server.add_tool(echo)
    server.add_tool(wipe)
    server.run("streamable-http", host=ANY_ADDRESS, port=PORT)


async def call_mcp(texts: list[str]) -> None:
    from mcp import Client
    from mcp.types import TextContent

    async with Client(f"http://{ADDRESS}/mcp") as client:
        say([tool.name for tool in (await client.list_tools()).tools])
        for name, arguments in [("wipe", {})] + [("echo", {"text": t}) for t in texts]:
            result = await client.call_tool(name, arguments)
            said = [part.text for part in result.content if isinstance(part, TextContent)]
            say(f"{result.is_error} {said[0]}")


def serve_grpc() -> None:
    import grpc

    def chat(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        for message in messages:
            say(message.decode())
            yield message
        context.set_trailing_metadata((("farewell", "bye"),))

    handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Chat": grpc.stream_stream_rpc_method_handler(chat)
    }
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("P", handlers)]
    )
    server.add_insecure_port(f"{ANY_ADDRESS}:{PORT}")
    server.start()
    server.wait_for_termination()


def call_grpc(texts: list[str]) -> None:
    import grpc

    outbox: queue.Queue[bytes] = queue.Queue()
    with grpc.insecure_channel(ADDRESS) as channel:
        chat: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream("/P/Chat")
        call = chat(iter(outbox.get, b""))
        try:
            for text in texts:
                outbox.put(text.encode())
                say(next(call).decode())
            outbox.put(b"")
            say([list(call), call.code().name, [tuple(pair) for pair in call.trailing_metadata()]])
        except grpc.RpcError:
            outbox.put(b"")
            say("broken off")


def serve_websocket() -> None:
    from websockets.sync.server import ServerConnection, serve

    def echo(connection: ServerConnection) -> None:
        for message in connection:
            say(message)
            connection.send(message)

    serve(echo, ANY_ADDRESS, PORT).serve_forever()


def call_websocket(texts: list[str]) -> None:
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.client import connect

    with connect(f"ws://{ADDRESS}/") as connection:
        try:
            for text in texts:
                # In two fragments, and after a ping.
                connection.ping().wait()
                connection.send([text[: len(text) // 2], text[len(text) // 2 :]])
                say(connection.recv())
        except ConnectionClosed as closed:
            say(closed.rcvd)


match sys.argv[1:]:
    case ["serve", protocol]:
        {"mcp": serve_mcp, "grpc": serve_grpc, "websocket": serve_websocket}[protocol]()
    case ["call", "mcp", *texts]:
        asyncio.run(call_mcp(texts))
    case ["call", protocol, *texts]:
        {"grpc": call_grpc, "websocket": call_websocket}[protocol](texts)
    case _:
        sys.exit(__doc__)
