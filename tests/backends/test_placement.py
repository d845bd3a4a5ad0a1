"""A model whose layers are on several devices. The GPUs are pretended; offloading is real."""

import pytest
import torch
from accelerate import dispatch_model
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from transformers import AutoModelForCausalLM

from measurand.backends.local import tree
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, ScoreJob
from measurand.backends.local.sizes import Sizes
from tests import tiny
from tests.backends.test_engine import check, outcomes

CPU = torch.device("cpu")
SIZES = Sizes(chunk=8, block=4, slots=2, slot_bytes=2**30, guesses=3)
STEM = tuple(range(2, 12))
JOBS = [
    *(ScoreJob((*STEM, last), (4, 5), (6,)) for last in (20, 21, 22)),
    *(GenerateJob((*STEM, last, 3), budget) for last, budget in ((20, 2), (21, 5), (23, 3))),
    GenerateJob((3,) * 9, 12),
]
FIRST = ("model.embed_tokens", "model.rotary_emb", "model.layers.0")
SECOND = ("model.layers.1", "model.norm", "lm_head")


def place_of(tensor):
    return vars(tensor).get("place", CPU)


class PretendedGpus(TorchFunctionMode):
    """Computes on the CPU, labels each tensor with a device, and refuses what CUDA would."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func == Tensor.device.__get__:
            return place_of(args[0])
        if func == Tensor.is_cpu.__get__:
            return place_of(args[0]) == CPU
        if func is Tensor.to:
            args = [torch.device(x) if isinstance(x, str) else x for x in args]
        leaves = tree_leaves((args, kwargs))
        # A number may be on the CPU, and so may an index.
        tensors = [x for x in leaves if isinstance(x, Tensor) and (x.dim() or place_of(x) != CPU)]
        if func in (Tensor.__getitem__, Tensor.__setitem__):
            indices = {id(x) for x in tree_leaves(args[1])}
            tensors = [x for x in tensors if id(x) not in indices or place_of(x) != CPU]
        if len(places := set(map(place_of, tensors))) > 1:
            raise RuntimeError(f"{func} got tensors on {places}")
        target = CPU if func is Tensor.cpu else None
        target = next((x for x in leaves if isinstance(x, torch.device)), target)
        if func is torch.device:
            return func(*args, **kwargs)
        args, kwargs = tree_map(lambda x: CPU if isinstance(x, torch.device) else x, (args, kwargs))
        result = func(*args, **kwargs)
        if target and func in (Tensor.to, Tensor.cpu):
            result = result.clone()
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor):
                tensor.place = target or next(iter(places), CPU)
        return result


def on_two_gpus(name):
    """With accelerate's own hooks, which move each layer's inputs to its device."""
    model = tiny.build(name)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    dispatch_model(model, dict.fromkeys(FIRST + SECOND, "cpu"), force_hooks=True)
    for path, module in model.named_modules():
        gpu = torch.device("cuda", int(path.startswith(SECOND)))
        if hasattr(module, "_hf_hook"):
            module._hf_hook.execution_device = gpu
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            tensor.place = gpu
    return model


def test_the_pretended_gpus_refuse_to_mix():
    with PretendedGpus():
        first, second = (torch.ones(2, dtype=torch.long).to(f"cuda:{n}") for n in (0, 1))
        assert (first + second.to(first.device)).device == torch.device("cuda:0")
        for mixed in (lambda: first + second, lambda: second[first]):
            with pytest.raises(RuntimeError, match="got tensors on"):
                mixed()


@pytest.mark.parametrize(("name", "on_tree"), [("llama", True), ("gemma2", True), ("llama", False)])
def test_masks_indices_and_keys_follow_each_layers_device(name, on_tree, monkeypatch):
    monkeypatch.setattr(tree, "WORTHWHILE_SHARING", 1)
    model = on_two_gpus(name)
    with PretendedGpus():
        engine = Engine(model, tree=on_tree, sizes=SIZES, owned=True)
        results = outcomes(engine, JOBS)
    assert not on_tree or not engine.plain_jobs, engine.support.reason
    for job, outcome in zip(JOBS, results, strict=True):
        check(tiny.model(name), job, outcome)


@pytest.mark.parametrize("offloaded", [FIRST, SECOND])
def test_layers_that_are_offloaded_to_disk_give_the_same_numbers(tiny_llama, offloaded):
    devices = dict.fromkeys(FIRST + SECOND, "cpu") | dict.fromkeys(offloaded, "disk")
    model = AutoModelForCausalLM.from_pretrained(tiny_llama, device_map=devices)
    for on_tree in (True, False):
        engine = Engine(model, tree=on_tree, owned=True)
        for job, outcome in zip(JOBS, outcomes(engine, JOBS), strict=True):
            check(tiny.model("llama"), job, outcome)
        assert engine.plain_jobs == (0 if on_tree else len(JOBS))


class HostCopies(TorchFunctionMode):
    """Counts the calls that would wait for a GPU, and the most numbers that one of them takes."""

    WAITING = ("tolist", "item", "cpu", "numpy", "__int__", "__float__", "__bool__")
    count = largest = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in self.WAITING:
            self.count, self.largest = self.count + 1, max(self.largest, args[0].numel())
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_copies_to_the_host_do_not_grow_with_the_rows(name):
    engine = Engine(tiny.model(name), sizes=Sizes(4096, 64, slots=64, slot_bytes=2**30))

    def copies(rows):
        jobs = [ScoreJob((*STEM, n), (4, 5), (6,)) for n in range(rows)]
        for drawn in ({}, {"temperature": 0.5, "top_p": 0.3}, {"temperature": 1}):
            jobs += [GenerateJob((*STEM, n), 5, seed=str(n), **drawn) for n in range(rows)]
        jobs += [GenerateJob((n, 2), 5, repetition_penalty=1.2) for n in range(rows)]
        jobs += [GenerateJob((n, 3), 5, allowed=((4, 5), (6, 7))) for n in range(rows)]
        with HostCopies() as watch:
            outcomes(engine, jobs)
        assert watch.largest < tiny.VOCABULARY
        return watch.count

    assert copies(12) <= copies(2)


def test_sampling_stays_on_the_logits_device():
    model = on_two_gpus("llama")
    jobs = [GenerateJob(STEM, 4, temperature=1, top_p=p, seed=str(p)) for p in (0.5, 0.9, 1)]
    with PretendedGpus():
        replies = outcomes(Engine(model, sizes=SIZES), jobs)
    assert replies == outcomes(Engine(tiny.model("llama"), sizes=SIZES), jobs)
