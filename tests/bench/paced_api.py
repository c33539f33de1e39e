"""A Messages API on loopback that streams one scripted reply at a real model's pace. It prints its port."""

import asyncio
import json

THINKING_SECONDS = 0.2
DELTAS = 300
DELTA = "twelve chars"
DELTA_SECONDS = 0.03
REPLY = DELTA * DELTAS

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
USAGE = {"input_tokens": 10, "output_tokens": len(REPLY) // 4}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "paced", "content": [], "usage": USAGE}


def chunk(kind, **fields):
    event = f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
    return f"{len(event):x}\r\n{event}\r\n".encode()


async def read_request(reader):
    """Gives the last message's JSON, or None once the client has hung up."""
    length = 0
    while line := (await reader.readline()).strip():
        name, _, value = line.partition(b":")
        length = int(value) if name.lower() == b"content-length" else length
    return json.dumps(json.loads(await reader.readexactly(length))["messages"][-1]) if length else None


async def converse(reader, writer):
    delta = chunk("content_block_delta", index=0, delta={"type": "text_delta", "text": DELTA})
    while asked := await read_request(reader):
        writer.write(HEAD + chunk("message_start", message=MESSAGE))
        writer.write(chunk("content_block_start", index=0, content_block={"type": "text", "text": ""}))
        await asyncio.sleep(THINKING_SECONDS)
        for _ in range(5 if "briefly" in asked else DELTAS):
            writer.write(delta)
            await asyncio.sleep(DELTA_SECONDS)
        writer.write(chunk("content_block_stop", index=0))
        writer.write(chunk("message_delta", delta={"stop_reason": "end_turn"}, usage=USAGE))
        writer.write(chunk("message_stop") + b"0\r\n\r\n")
    writer.close()


async def main():
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
