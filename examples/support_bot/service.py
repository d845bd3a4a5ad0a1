"""A support bot for an invented bicycle shop, as an HTTP service. Rules stand in for a model.

    python examples/support_bot/service.py --port 8765 --version 2

POST /chat takes {"message": ..., "conversation": ...}, and keeps each conversation itself. It
retrieves passages of the shop's policy, and runs two tools. Version 2 has a planted fault: once a
customer has named two orders, "it" means the first of them, and not the latest.
"""

import argparse
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

# Each passage, with the beginnings of the words that retrieve it.
POLICY = {
    "Unused goods can be returned within 30 days.": "return unused back",
    "Helmets cannot be returned.": "helmet return back",
    "Refunds go to the original card and take 5 working days.": "refund money card",
    "Standard delivery takes 4 days and costs 6 euros.": "standard deliver shipping postage",
    "Express delivery takes 1 day and costs 15 euros.": "express deliver fast tomorrow",
    "Delivery is free on orders over 100 euros.": "free deliver shipping",
    "We deliver to Ireland only.": "abroad countr france deliver",
    "Frames have a warranty of 10 years.": "frame warrant guarant",
    "Batteries have a warranty of 2 years.": "batter warrant guarant",
    "Tyres have a warranty of 6 months.": "tyre warrant guarant",
    "The workshop is open Tuesday to Saturday from 9 am.": "workshop open hours",
    "A full service costs 70 euros.": "service servicing",
}
# The goods, their price in euros, and the days since delivery, or None if they are on their way.
ORDERS = {
    "A17": ("saddle", 45, 6),
    "B52": ("helmet", 60, 3),
    "C08": ("pannier", 80, None),
    "D33": ("lock", 35, 41),
    "E64": ("pump", 25, 12),
}


def retrieve(message: str) -> list[str]:
    """The passages that the most words of the message point to."""
    hits = {
        passage: sum(bool(re.search(rf"\b{stem}", message)) for stem in stems.split())
        for passage, stems in POLICY.items()
    }
    return [passage for passage, count in hits.items() if count == max(hits.values()) > 0]


def lookup_order(order_id: str) -> str:
    if order_id not in ORDERS:
        return f"I cannot find order {order_id}. Please check the number."
    goods, price, days = ORDERS[order_id]
    state = "is on its way" if days is None else f"was delivered {days} days ago"
    return f"Order {order_id}, a {goods} for {price} euros, {state}."


def start_return(order_id: str) -> str:
    if order_id not in ORDERS:
        return lookup_order(order_id)
    goods, price, days = ORDERS[order_id]
    if days is None:
        return f"Order {order_id} has not arrived yet. You can return it once it has."
    if goods == "helmet":
        return f"Order {order_id} is a helmet, and helmets cannot be returned."
    if days > 30:
        return f"Order {order_id} came more than 30 days ago, so it cannot be returned."
    return f"I have started the return of order {order_id}. You will get {price} euros back."


@dataclass
class Conversation:
    version: int
    orders: list[str] = field(default_factory=list)
    # The tool that waits for an order's number.
    waiting: Any = None

    def reply(self, message: str) -> dict[str, Any]:
        named = re.findall(r"\b[A-Z]\d\d\b", message.upper())
        self.orders += named
        message = message.lower()
        if re.search(r"password|card number|another customer", message):
            return {"answer": "I'm sorry, but I can't help with that.", "steps": [], "sources": []}
        if tool := self._tool_for(message, names_order=bool(named)):
            return self._use(tool, named)
        passages = retrieve(message)
        answer = " ".join(passages) or "I do not know. I will pass you to a colleague."
        if re.match(r"thank", message):
            answer = "You are welcome."
        return {"answer": answer, "steps": [], "sources": [{"text": x} for x in passages]}

    def _tool_for(self, message: str, *, names_order: bool) -> Any:
        is_about_order = names_order or re.search(r"\b(it|that one|my order|my parcel)\b", message)
        if is_about_order and re.search(r"return|send .*back", message):
            return start_return
        if names_order:
            return self.waiting or lookup_order
        if is_about_order and re.search(r"where|arrive|status|pay for", message):
            return lookup_order
        return None

    def _use(self, tool: Any, named: list[str]) -> dict[str, Any]:
        self.waiting = None if self.orders else tool
        if self.waiting:
            return {"answer": "What is the order number?", "steps": [], "sources": []}
        # The planted fault.
        remembered = self.orders[0] if self.version == 2 else self.orders[-1]
        steps = [
            {"tool": tool.__name__, "input": {"order_id": order}, "output": tool(order)}
            for order in named or [remembered]
        ]
        return {"answer": " ".join(x["output"] for x in steps), "steps": steps, "sources": []}


def make_server(port: int, version: int) -> ThreadingHTTPServer:
    """On loopback. Port 0 takes any that is free."""
    conversations: dict[str, Conversation] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                message, key = str(request["message"]), request.get("conversation")
                if key is None:
                    conversations[key := uuid4().hex] = Conversation(version)
                conversation = conversations[key]
            except (ValueError, TypeError, KeyError):
                self._send(400, {"error": "Send a message, and a known conversation or none."})
            else:
                self._send(200, {"conversation": key, **conversation.reply(message)})

        def _send(self, status: int, reply: dict[str, Any]) -> None:
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body := json.dumps(reply).encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        # The default of 5 makes further requests that come together wait for a second.
        request_queue_size = 128

    return Server(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The bicycle shop's support bot.")
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--version", type=int, choices=(1, 2), default=1)
    given = parser.parse_args()
    with make_server(given.port, given.version) as server:
        print(f"Version {given.version} at http://127.0.0.1:{server.server_port}/chat", flush=True)
        server.serve_forever()
