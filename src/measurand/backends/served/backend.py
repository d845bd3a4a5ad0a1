"""A model behind a server as a back end. Opening one sends no request."""

import json
import logging
import time
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

from measurand.backends.prefixes import in_prefix_order
from measurand.backends.protocol import (
    AnyReply,
    Backend,
    Batch,
    Failure,
    Generate,
    Lack,
    NextToken,
    Request,
)
from measurand.backends.served.address import find_address
from measurand.backends.served.dialects import UNTRIED, Dialect
from measurand.backends.served.earlier import still_right
from measurand.backends.served.extra_body import joins_constraint, removes_nested_field
from measurand.backends.served.lacks import lack_of
from measurand.backends.served.line import Line, Post
from measurand.backends.served.probes import Probes
from measurand.backends.served.responses import Responses
from measurand.backends.served.route import on_working_route, refuse_own_fields
from measurand.backends.served.translate import CallTranslator, is_brief, prefill_of
from measurand.backends.served.wire import JSON_SCHEMA, CallError
from measurand.backends.spending import Allowance, CapReachedError
from measurand.core.errors import BackendError, UsageError, require_extra
from measurand.core.hashes import digest
from measurand.core.records import TOKEN_COUNTS, Context
from measurand.core.secrets import has_masks
from measurand.core.settings import Settings

# Raise this when a correction changes what the same request is answered with.
REPLY_VERSION = 1

log = logging.getLogger(__name__)


class ServedBackend(Backend):
    """With an `allowance` of no requests, what has not been probed is taken to work."""

    metered = True
    edition = "2"

    def __init__(self, model: str, settings: Settings, allowance: Allowance) -> None:
        address = find_address(model, settings.base_url, settings.api_key_env, settings.http_header)
        address.require_values()
        if has_masks(settings.extra_body):
            raise UsageError("The secrets in --extra-body are not stored. Give it again, whole.")
        if settings.api_key_env and allowance.most != 0:
            # Now, or a key given in place of a name could reach a manifest.
            address.key()
        require_extra("api", address.api.package, "aiohttp")
        self.name, self.version = f"{address.api.prefix}:{address.model}", settings.model_version
        extra_body = dict(sorted((settings.extra_body or {}).items()))
        self.fingerprint = digest(
            REPLY_VERSION, address.target, self.name, self.version, extra_body
        )
        if switch := settings.model_dump(include={"thinking", "template_arg"}, exclude_none=True):
            self.fingerprint = digest(self.fingerprint, json.dumps(switch, sort_keys=True))
        self._routing = address.routing()
        if self._routing or removes_nested_field(extra_body):
            self.fingerprint = digest(self.fingerprint, self._routing)
        # Probes find the way to constrain a reply, so they go by this one too.
        self._when_constrained = self.fingerprint
        if joins_constraint(extra_body):
            self._when_constrained = digest(self.fingerprint, "merged")
        self.line = Line(
            address, extra_body, settings.concurrency, settings.retries, settings.timeout, allowance
        )
        self.line.may_widen = "concurrency" not in settings.model_fields_set
        self.account = self.line.account
        refuse_own_fields(self.line)
        self.probes = Probes(
            self.line, self._when_constrained if settings.cache else None, settings
        )
        self._seconds = 0.0

    @cached_property
    def has_chat_template(self) -> bool:  # type: ignore[override]
        try:
            self.probes = on_working_route(self.probes)
            error = self.probes.dialect(chat=True)["error"]
        except CapReachedError:
            return self._assume()
        address = self.line.address
        if error and (not address.api.takes_plain_text or self.probes.dialect(chat=False)["error"]):
            advice = "Check the model's name and --base-url."
            if address.api.takes_plain_text and "/v1" not in address.url:
                advice += " Most servers need /v1 at its end."
            raise UsageError(
                f"{address.url} refused a first request for {address.model!r}: "
                f"{error.rstrip('.')}. {advice}"
            )
        if error and self.probes.settings.template_arg:
            raise UsageError(f"--template-arg needs a chat, and {self.name} refused one: {error}")
        if error:
            log.warning(
                "%s takes no chat, so prompts go as plain text. It said %s", self.name, error
            )
        return not error

    def fingerprint_for(self, request: Request) -> str:
        is_constrained = isinstance(request, Generate) and request.allowed
        return self._when_constrained if is_constrained else self.fingerprint

    def lacks(self, request: Request) -> Lack | None:
        try:
            return lack_of(request, self.probes)
        except CapReachedError:
            self._assume()
            return None

    def why_no_tools(self) -> str:
        return f" ({self.probes.tools()['obstacle']})"

    def thinks(self, request: Request) -> bool:
        chat = not isinstance(request.context, str)
        if not (isinstance(request, Generate) and (chat or self.probes.api.takes_plain_text)):
            return False
        try:
            return self.probes.dialect(chat=chat)["thinks"]
        except CapReachedError:
            self._assume()
            return chat and self.probes.settings.thinking not in (None, "off")

    def carried_over(self, request: Request, reply: AnyReply) -> AnyReply | None:
        chat, is_sample = not isinstance(request.context, str), getattr(request, "sampling", None)
        try:
            dialect = self.probes.dialect(chat=chat)
            if is_sample and self.probes.sampling_on(chat=chat):
                # It was greedy.
                return None
        except CapReachedError:
            self._assume()
            dialect = UNTRIED
        return still_right(request, reply, dialect)

    def _assume(self) -> bool:
        if self.line.allowance.most:
            raise BackendError(
                f"--max-requests {self.line.allowance.most} was used up by the small requests that "
                "find out what the server does. Raise it."
            )
        self.assumed = True
        return True

    def bundles(self, requests: Sequence[Request]) -> list[list[int]]:
        """A first token rides with its prompt's greedy text. The order suits a prefix cache."""
        writers: dict[Context, int] = {
            request.context: index
            for index, request in enumerate(requests)
            if isinstance(request, Generate)
            and not (request.sampling or request.allowed or request.tools)
        }
        bundles: dict[int, list[int]] = {}
        for index in in_prefix_order(requests):
            rides = isinstance(requests[index], NextToken)
            leader = writers.get(requests[index].context, index) if rides else index
            bundle = bundles.setdefault(leader, [leader])
            if index != leader:
                bundle.append(index)
        return list(bundles.values())

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        bundles = self.bundles(requests)
        for leader in filter(is_brief, (requests[bundle[0]] for bundle in bundles)):
            self.probes.least_budget(chat=not isinstance(leader.context, str))
        openings = Counter(_opening(requests[bundle[0]].context) for bundle in bundles)

        async def ask(bundle: list[int], post: Post) -> Batch:
            bundled = [requests[index] for index in bundle]
            translator = CallTranslator(
                self.probes, post, openings[_opening(bundled[0].context)] > 1
            )
            try:
                replies: list[AnyReply] = await translator(bundled)
            except CallError as error:
                replies = [Failure(str(error))] * len(bundled)
            return list(zip(bundle, replies, strict=True))

        simplest = self.probes.simplest(chat=not isinstance(requests[0].context, str))
        started = time.perf_counter()
        try:
            for batches in self.line.run((partial(ask, b) for b in bundles), simplest):
                yield [pair for batch in batches for pair in batch]
        finally:
            self._seconds += time.perf_counter() - started

    def cautions(self) -> Mapping[str, str]:
        dialects = self.probes.dialects()
        cautions = {}
        if any("temperature" in dialect["refused"] for dialect in dialects):
            cautions["not-greedy"] = (
                f"{self.name} refuses a temperature, so it samples as it likes. Some answers "
                "differ by chance: 'measurand rerun' shows how many."
            )
        if self.probes.outcomes.get("chat_constraint") == JSON_SCHEMA:
            cautions["constrained-by-json"] = (
                f"{self.name} constrains only JSON, so the constrained readout wrote its label "
                "inside an object. That is another prompt than a local model's."
            )
        tools = self.probes.outcomes.get("chat_tools")
        if tools and not (tools["obstacle"] or tools["shown"]):
            cautions["tools-unconfirmed"] = (
                f"{self.name} takes tools, but it made no call on a probe, and its token counts "
                "do not show that the model sees them. If none is called, try --tool-mode text."
            )
        if chat := self.probes.outcomes.get("chat_dialect"):
            cautions |= self._switch_cautions(chat)
        return cautions

    def _switch_cautions(self, dialect: Dialect) -> dict[str, str]:
        wanted, cautions = self.probes.settings.thinking, {}
        if said := None if dialect["error"] else self._switch_failure(wanted, dialect):
            cautions["thinking-switch"] = said
        if dialect["template_args"] and not dialect["template_args_show"]:
            cautions["template-arg"] = (
                "--template-arg changed neither the length of a probe's prompt nor its thinking, "
                f"so {self.name} may ignore it. Check that before you report it."
            )
        return cautions

    def _switch_failure(self, wanted: str | None, dialect: Dialect) -> str | None:
        if dialect["rambles"] and not dialect["thinks"]:
            return (
                f"{self.name} never finished its reply to a simple probe. If that was a thought "
                "that its template opened, thoughts were read as answers: pass --thinking on."
            )
        if wanted == "off" and dialect["thinks"]:
            return f"No switch stops {self.name} from thinking, so --thinking off did not hold."
        if wanted in (None, "off"):
            return None
        if not dialect["thinks"]:
            return f"No switch made {self.name} think on a probe, so its thoughts got no budget."
        if wanted != "on" and dialect["thinking_on"] not in self.probes.api.thinking_on(wanted):
            return f"{self.name} takes no effort, so --thinking {wanted} only turned thinking on."
        return None

    def describe(self) -> Mapping[str, Any]:
        dialects = self.probes.dialects()
        thinking = None
        if any(dialect["thinks"] for dialect in dialects):
            thinking = "on"
        elif any(dialect["thinking_off"] for dialect in dialects):
            thinking = "off"
        elif self.assumed and (wanted := self.probes.settings.thinking):
            thinking = "off" if wanted == "off" else "on"
        return {
            "thinking": thinking,
            "base_url": self.line.address.stored_url,
            **({"routing": self._routing} if self._routing else {}),
            "version": self.version,
            **({"route": "responses"} if isinstance(self.probes.api, Responses) else {}),
            "limits": asdict(self.probes.limits),
            "probes": dict(sorted(self.probes.outcomes.items())),
        }

    def activity(self) -> Mapping[str, Any]:
        usage = asdict(self.line.usage)
        return {
            "requests_sent": self.line.sent,
            "retries": dict(self.line.errors),
            **{name: usage[name] for name in TOKEN_COUNTS},
            "seconds": {"asking": round(self._seconds, 3)},
        }


def _opening(context: Context) -> Context:
    """The turns before the question."""
    if isinstance(context, str):
        return ""
    return context[:-2] if prefill_of(context) else context[:-1]
