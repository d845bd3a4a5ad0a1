"""Requests a second against a mock server with a fixed latency, beside lm-eval's client.

The mock runs in this process and counts, from the first question's arrival to the last one's reply.
Each client is a fresh process. A bare aiohttp loop shows what the machine and the mock allow.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from statistics import median

import aiohttp
from aiohttp import web

CLIENTS = ("bare aiohttp", "measurand", "measurand, with first token", "lm-eval")
TOP = [{"token": chr(65 + n), "logprob": -1.0 - n} for n in range(20)]
OPTIONS = ("the first", "the second", "the third", "the fourth")


def question(number: int) -> str:
    return f"Question {number}: {'some words ' * 40}which one?"


def run_client(name: str, url: str, count: int, concurrency: int) -> None:
    chats = [[{"role": "user", "content": question(n)}] for n in range(count)]
    if name == "lm-eval":
        from lm_eval.api.instance import Instance
        from lm_eval.models.openai_completions import LocalChatCompletion

        model = LocalChatCompletion(
            base_url=f"{url}/chat/completions", model="mock", num_concurrent=concurrency
        )
        asked = [(model.apply_chat_template(chat), {"until": ["END"]}) for chat in chats]
        model.generate_until([Instance("generate_until", {}, own, 0) for own in asked])
    elif name == "bare aiohttp":
        asyncio.run(bare(url, iter(chats), concurrency))
    else:
        import measurand

        items = [measurand.Item(str(n), question(n), OPTIONS, 0) for n in range(count)]
        task = measurand.Task("questions", [measurand.Subtask(items)])
        readout = "text" if name == "measurand" else "first-token,text"
        measurand.run(task, "openai:mock", base_url=url, concurrency=concurrency, readout=readout)


async def bare(url, chats, concurrency: int) -> None:
    async def work(session):
        for chat in chats:
            async with session.post(f"{url}/chat/completions", json={"messages": chat}) as reply:
                await reply.read()

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work(session) for _ in range(concurrency)))


async def measure(name: str, options: argparse.Namespace) -> tuple[float, float]:
    """Requests a second, and the seconds that the whole process took."""
    arrivals = []

    async def reply(request):
        body = await request.read()
        arrivals.extend([time.perf_counter()] * (b"Question" in body))
        await asyncio.sleep(options.latency)
        choice = {"index": 0, "finish_reason": "stop", "message": {"content": "A"}}
        if b"top_logprobs" in body:
            choice["logprobs"] = {"content": [{**TOP[0], "top_logprobs": TOP}]}
        return web.json_response({"choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    await (server := web.AppRunner(app)).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url, started = f"http://127.0.0.1:{server.addresses[0][1]}/v1", time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, __file__, *sys.argv[1:], "--client", name, "--url", url),
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder, "MEASURAND_CACHE": folder},
            stderr=asyncio.subprocess.PIPE,
        )
        _, said = await process.communicate()
    await server.cleanup()
    assert process.returncode == 0 and len(arrivals) == options.requests, said.decode()
    span = arrivals[-1] + options.latency - arrivals[0]
    return len(arrivals) / span, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=6400)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--latency", type=float, default=0.1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--client", help=argparse.SUPPRESS)
    parser.add_argument("--url", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        return run_client(options.client, options.url, options.requests, options.concurrency)
    found = {name: [] for name in CLIENTS}
    for _ in range(options.rounds):
        for name in CLIENTS:
            found[name].append(asyncio.run(measure(name, options)))
    ideal = options.concurrency / options.latency
    print("| Client | Requests a second | Of the ideal | Range | Process, s |\n" + "|---" * 5 + "|")
    for name, rounds in found.items():
        rates, seconds = zip(*rounds, strict=True)
        shares = (
            f"{median(rates) / ideal:.0%} | {min(rates) / ideal:.0%} to {max(rates) / ideal:.0%}"
        )
        print(f"| {name} | {median(rates):.0f} | {shares} | {median(seconds):.1f} |")
    return None


if __name__ == "__main__":
    main()
