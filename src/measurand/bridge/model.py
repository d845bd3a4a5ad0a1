"""TreeLM: lm-eval's HFLM, with its tokenisation and truncation, computed by our engine."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cached_property, lru_cache, partial, wraps
from typing import Any, TypeVar

import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from tqdm import tqdm

from measurand.backends.local.borrowing import in_eval_mode
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, Generation, Job, Outcome, ScoreJob, Scores
from measurand.backends.local.load_errors import is_about_trust, needs_trust
from measurand.backends.local.tree import common_length
from measurand.backends.stops import stop_check
from measurand.core.errors import BackendError, UsageError

log = logging.getLogger(__name__)

# Generation options that the engine follows, or that cannot change a greedy text.
HONOURED = {
    *("until", "max_gen_toks", "max_new_tokens", "repetition_penalty", "eos_token_id"),
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "bos_token_id", "pad_token_id"),
    *("use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config"),
}
NEUTRAL = {"num_beams": 1, "num_return_sequences": 1, "length_penalty": 1}

T = TypeVar("T")
TokenRequest = tuple[tuple[str, str] | None, list[int], list[int]]


def fall_back(what: str, reason: str) -> None:
    log.warning("%s uses lm-eval's own model code, at its speed: %s.", what, reason)


def _borrowed(pretrained: Any) -> AbstractContextManager[None]:
    return in_eval_mode(pretrained) if isinstance(pretrained, torch.nn.Module) else nullcontext()


def _in_eval_mode(method: Callable[..., T]) -> Callable[..., T]:
    """The caller's model may be back in training by the time that it is asked."""

    @wraps(method)
    def wrapped(self: Any, *arguments: Any, **options: Any) -> T:
        with _borrowed(self.pretrained):
            return method(self, *arguments, **options)

    return wrapped


class TreeLM(HFLM):  # type: ignore[misc]
    """Takes `HFLM`'s arguments, and goes wherever an `HFLM` does, such as `simple_evaluate`.

    The engine sizes its own work, so `batch_size` matters only where it falls back.
    A model and tokenizer that the caller built are left as they were.
    """

    def __init__(self, pretrained: Any, *arguments: Any, **options: Any) -> None:
        if not isinstance(options.get("tokenizer"), str | None):
            # HFLM gives it a padding token.
            options["tokenizer"] = deepcopy(options["tokenizer"])
        if options.get("trust_remote_code", False) is None:
            # transformers would ask on standard input.
            options["trust_remote_code"] = False
        try:
            with _borrowed(pretrained):
                super().__init__(pretrained, *arguments, **options)
        except ValueError as error:
            if is_about_trust(error):
                raise needs_trust(pretrained, "trust_remote_code=True") from error
            raise

    @cached_property
    def _engine(self) -> Engine | None:
        if not (reason := self._obstacle()):
            # A model that the caller built may still be in training, so it is left as it is.
            engine = Engine(self.model, owned=isinstance(self.pretrained, str))
            if engine.support.longest or engine.support.can_fork:
                return engine
            reason = engine.support.reason
        fall_back("This model", reason)
        return None

    def _obstacle(self) -> str:
        if self.backend != "causal":
            return "it is an encoder-decoder"
        if self.mixed_precision_dtype is not None:
            return "mixed_precision_dtype is set"
        if self.softmax_dtype not in (None, torch.float32):
            return "softmax_dtype is not float32"
        if (getattr(self.model, "_tp_size", None) or 1) > 1:
            return "its layers are split over several processes"
        return ""

    def _outcomes(
        self, jobs: Sequence[Job], title: str, disable_tqdm: bool
    ) -> Iterator[tuple[int, Outcome]]:
        assert self._engine is not None
        with tqdm(total=len(jobs), desc=title, disable=disable_tqdm or self.rank != 0) as bar:
            for done in self._engine.run(jobs):
                if not all(outcome.valid for _, outcome in done):
                    raise BackendError("The model's logits were not finite. Try dtype=float32.")
                yield from done
                bar.update(len(done))

    def _encode_pair(self, context: str, continuation: str) -> tuple[list[int], list[int]]:
        """Where a token spans the join and leaves lm-eval nothing to score, that one is scored."""
        before, scored = super()._encode_pair(context, continuation)
        if continuation and not scored:
            whole = self.tok_encode(context + continuation)
            shared = min(common_length(self.tok_encode(context.rstrip()), whole), len(whole) - 1)
            before, scored = whole[:shared] or [self.prefix_token_id], whole[shared:]
        return before, scored

    def loglikelihood(
        self, requests: list[Any], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        # lm-eval encodes a context again for each of its options.
        self.tok_encode = lru_cache(maxsize=8)(super().tok_encode)
        try:
            return list(super().loglikelihood(requests, disable_tqdm))
        finally:
            del self.tok_encode

    @_in_eval_mode
    def _loglikelihood_tokens(
        self,
        requests: Sequence[TokenRequest],
        disable_tqdm: bool = False,
        override_bs: int | None = None,
    ) -> list[tuple[float, bool]]:
        if self._engine is None:
            return list(super()._loglikelihood_tokens(requests, disable_tqdm, override_bs))
        jobs, cut, window = [], 0, self.max_length
        for texts, context, continuation in requests:
            if not context or not 0 < len(continuation) <= window:
                raise UsageError(
                    f"Cannot score {texts and texts[1][:80]!r}: it has {len(continuation)} tokens "
                    f"after a context of {len(context)}, and max_length is {window}."
                )
            room = window + 1 - len(continuation)
            if len(context) > room:
                cut += 1
            jobs.append(ScoreJob(tuple(context[-room:]), tuple(continuation)))
        if cut:
            log.warning("%d requests lost tokens from the front to fit %d.", cut, window)
        answers = {}
        for index, scores in self._outcomes(jobs, "Running loglikelihood requests", disable_tqdm):
            assert isinstance(scores, Scores)
            texts, _, continuation = requests[index]
            answers[index] = (sum(scores.logprobs), scores.top_tokens == continuation)
            if texts is not None:
                self.cache_hook.add_partial("loglikelihood", texts, answers[index])
        return [answers[index] for index in range(len(jobs))]

    @_in_eval_mode
    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        if self._engine is None:
            return list(super().loglikelihood_rolling(requests, disable_tqdm))
        owners: list[int] = []
        windows: list[TokenRequest] = []
        for index, request in enumerate(requests):
            tokens = self.tok_encode(request.args[0])
            for pair in get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, 1):
                context, continuation = make_disjoint_window(pair)
                owners.append(index)
                windows.append((None, context, continuation))
        totals = [0.0] * len(requests)
        scored = self._loglikelihood_tokens(windows, disable_tqdm)
        for index, (logprob, _) in zip(owners, scored, strict=True):
            totals[index] += logprob
        for request, total in zip(requests, totals, strict=True):
            self.cache_hook.add_partial("loglikelihood_rolling", request.args, total)
        return totals

    @_in_eval_mode
    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        if self._engine is None:
            return list(super().generate_until(requests, disable_tqdm))
        # Options that a task leaves unset come from the checkpoint, as in lm-eval.
        defaults = self.model.generation_config.to_diff_dict()
        defaults.pop("max_length", None)
        eos = self.tok_decode(self.eot_token_id, skip_special_tokens=False)
        on_engine: list[tuple[int, list[str]]] = []
        jobs: list[Job] = []
        on_lm_eval: dict[int, list[str]] = {}
        for index, request in enumerate(requests):
            options = defaults | normalize_gen_kwargs(request.args[1], self.max_gen_toks)
            options["until"] = handle_stop_sequences(options["until"], eos=eos)
            if unfollowed := _unfollowed(options):
                on_lm_eval[index] = unfollowed
            else:
                on_engine.append((index, options["until"]))
                jobs.append(self._generate_job(request.args[0], options))
        texts: dict[int, str] = {}
        for job, written in self._outcomes(jobs, "Running generate_until requests", disable_tqdm):
            assert isinstance(written, Generation)
            index, until = on_engine[job]
            texts[index] = self._text(written.tokens, until)
            self.cache_hook.add_partial("generate_until", requests[index].args, texts[index])
        if on_lm_eval:
            fall_back(
                "Generation", f"it sets {', '.join(sorted(set().union(*on_lm_eval.values())))}"
            )
            rest = super().generate_until([requests[index] for index in on_lm_eval], disable_tqdm)
            texts.update(zip(on_lm_eval, rest, strict=True))
        return [texts[index] for index in range(len(requests))]

    def _generate_job(self, context: str, options: Mapping[str, Any]) -> GenerateJob:
        room = self.max_length - options["max_gen_toks"]
        if room < 1:
            raise UsageError(
                f"max_gen_toks={options['max_gen_toks']} leaves no room for a prompt in "
                f"max_length={self.max_length}. Lower it with --gen_kwargs."
            )
        tokens, _ = self.tok_batch_encode(
            [context], left_truncate_len=room, truncation=self.truncation
        )
        end_tokens = options.get("eos_token_id")
        if not isinstance(end_tokens, list):
            end_tokens = [] if end_tokens is None else [end_tokens]
        decode = partial(self.tok_decode, skip_special_tokens=False)
        return GenerateJob(
            tuple(tokens[0].tolist()) or (self.prefix_token_id,),
            # A checkpoint's own budget beats the task's in transformers, and so in lm-eval.
            options.get("max_new_tokens") or options["max_gen_toks"],
            frozenset(end_tokens),
            stop_check(options["until"], decode, lambda tokens: True),
            options.get("repetition_penalty") or 1.0,
        )

    def _text(self, tokens: list[int], until: list[str]) -> str:
        end = self.think_end_token
        if not isinstance(end, int):
            return str(postprocess_generated_text(self.tok_decode(tokens), until, end))
        start = max((i + 1 for i, token in enumerate(tokens) if token == end), default=0)
        answer = self.tok_decode(tokens[start:]).lstrip()
        return str(postprocess_generated_text(answer, until, None))


def _unfollowed(options: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, value in options.items()
        if name not in HONOURED and value and value != NEUTRAL.get(name)
    ]
