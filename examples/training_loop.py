"""Evaluate a model between the steps of a transformers Trainer, without disturbing the training."""

import sys
from pathlib import Path

import torch
import transformers

import measurand

QUIZ = Path(__file__).parent / "quiz_model_written.csv"
TEXTS = [f"{n} plus {n} is {2 * n}." for n in range(8)]


class Evaluate(transformers.TrainerCallback):
    """Keeps the result of every second step, by the step's number."""

    def __init__(self, task):
        self.task, self.results = task, {}

    def on_step_end(self, args, state, control, model, processing_class, **_):
        if state.global_step % 2 == 0:
            self.results[state.global_step] = measurand.run(
                self.task, model, tokenizer=processing_class, readout="first-token", limit=8
            )


def make_trainer(model, tokenizer, callbacks):
    tokens = [tokenizer(text)["input_ids"] for text in TEXTS]
    arguments = transformers.TrainingArguments(
        max_steps=4,
        per_device_train_batch_size=1,
        logging_steps=1,
        save_strategy="no",
        dataloader_pin_memory=False,
        disable_tqdm=True,
    )
    return transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
        data_collator=transformers.default_data_collator,
        processing_class=tokenizer,
        callbacks=list(callbacks),
    )


def main():
    name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    evaluate = Evaluate(QUIZ)
    make_trainer(model, transformers.AutoTokenizer.from_pretrained(name), [evaluate]).train()
    for step, result in evaluate.results.items():
        print(step, result.estimate("accuracy"))


if __name__ == "__main__":
    main()
