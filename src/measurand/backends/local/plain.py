"""The slow twin: padded batches through the model's own forward pass and `generate`.

It is right for every architecture, and the tree is tested against it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from measurand.backends.local.choosing import Draft, extend
from measurand.backends.local.jobs import Done, GenerateJob, Job, ScoreJob, Scores, Tokens
from measurand.backends.local.placement import input_device
from measurand.backends.local.states import recording_states


class Plain:
    """Runs `jobs` in batches of at most `rows` sequences and about `tokens` tokens."""

    def __init__(self, model: Any, jobs: Mapping[int, Job], *, rows: int, tokens: int) -> None:
        self.model, self.jobs, self.rows, self.tokens = model, jobs, rows, tokens
        self.seq2seq: bool = model.config.is_encoder_decoder
        self.device = input_device(model)
        self.tokens_computed = 0

    def __iter__(self) -> Iterator[Done]:
        jobs = sorted(self.jobs.items(), key=lambda pair: -len(pair[1].fed))
        scoring = [(index, job) for index, job in jobs if isinstance(job, ScoreJob)]
        while scoring:
            size = self._batch_size(scoring[0][1])
            yield self._score(scoring[:size])
            del scoring[:size]
        # One budget a batch: a long prompt with a small one must not be run past the window.
        writing = [Draft(index, job) for index, job in jobs if isinstance(job, GenerateJob)]
        for budget in {draft.job.max_tokens for draft in writing}:
            drafts = [draft for draft in writing if draft.job.max_tokens == budget]
            while drafts:
                size = self._batch_size(drafts[0].job)
                yield self._generate(drafts[:size], budget)
                del drafts[:size]

    def _batch_size(self, longest: Job) -> int:
        return max(1, min(self.rows, self.tokens // len(longest.fed)))

    def _pad(self, rows: Sequence[Tokens], side: str = "right") -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(row, device=self.device) for row in rows]
        ones = [torch.ones_like(tensor) for tensor in tensors]
        tokens = pad_sequence(tensors, batch_first=True, padding_side=side)
        self.tokens_computed += tokens.numel()
        return tokens, pad_sequence(ones, batch_first=True, padding_side=side)

    @torch.inference_mode()
    def _score(self, batch: Sequence[tuple[int, ScoreJob]]) -> Done:
        tokens, mask = self._pad([job.context if self.seq2seq else job.fed for _, job in batch])
        inputs = {"input_ids": tokens, "attention_mask": mask}
        if self.seq2seq:
            inputs["labels"] = self._pad([job.continuation for _, job in batch])[0]
        done: Done = []
        with recording_states(self.model, (job.depth for _, job in batch)) as states:
            batch_logits = self.model(**inputs, use_cache=False).logits
        for row, ((index, job), logits) in enumerate(zip(batch, batch_logits, strict=True)):
            # Prompt tuning puts positions of its own in front.
            first = 0 if self.seq2seq else len(logits) - tokens.shape[1] + len(job.context) - 1
            logprobs = logits[first : first + len(job.continuation)].float().log_softmax(dim=-1)
            scores = Scores(
                logprobs[range(len(logprobs)), list(job.continuation)].tolist(),
                logprobs.argmax(dim=-1).tolist(),
                logprobs[-1, list(job.alternatives)].tolist(),
                states[job.depth][row, first].tolist() if job.depth else [],
            )
            done.append((index, scores))
        return done

    @torch.inference_mode()
    def _generate(self, drafts: Sequence[Draft], budget: int) -> Done:
        def choose(_: Tensor, logits: Tensor) -> Tensor:
            live = [row for row, draft in enumerate(drafts) if draft.outcome is None]
            extend([drafts[row] for row in live], logits[live])
            self.tokens_computed += len(drafts)
            forced = torch.full_like(logits, -torch.inf)
            forced[range(len(drafts)), [draft.tokens[-1] for draft in drafts]] = 0
            return forced

        def ended(tokens: Tensor, *_: object, **__: object) -> Tensor:
            return torch.tensor([d.outcome is not None for d in drafts], device=tokens.device)

        side = "right" if self.seq2seq else "left"
        tokens, mask = self._pad([draft.job.context for draft in drafts], side)
        # `generate` fills unset options from the checkpoint, a repetition penalty among them.
        owner = getattr(self.model, "get_base_model", lambda: self.model)()
        original = owner.generation_config
        owner.generation_config = GenerationConfig(
            pad_token_id=0,
            bos_token_id=original.bos_token_id,
            decoder_start_token_id=original.decoder_start_token_id,
        )
        try:
            self.model.generate(
                input_ids=tokens,
                attention_mask=mask,
                max_new_tokens=budget,
                logits_processor=[choose],
                stopping_criteria=[ended],
            )
        finally:
            owner.generation_config = original
        return [(draft.index, draft.outcome) for draft in drafts if draft.outcome is not None]
