import pytest
import torch

from measurand.backends.local.sizes import GIB, sizes_for


def test_sizes_on_a_gpu_follow_its_free_memory(monkeypatch):
    def with_free(free):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80 * GIB))
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
        return sizes_for([torch.device("cuda")], vocabulary=150_000)

    tight, roomy = with_free(GIB), with_free(60 * GIB)
    assert tight.chunk < roomy.chunk and tight.slot_bytes < GIB < roomy.slot_bytes


def test_the_fullest_gpu_decides(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: ([60, 2][gpu.index] * GIB, 0))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
    devices = map(torch.device, ("cuda:0", "cuda:1", "cpu"))
    assert sizes_for(devices, vocabulary=150_000).slot_bytes == GIB


@pytest.mark.parametrize("free", [6, 20, 60])
def test_a_large_vocabulary_and_a_long_thought_fit(free, monkeypatch):
    """Beside the weights of an 8B model, whose keys and values take 128 KiB a token."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * GIB, 0))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
    sizes = sizes_for([torch.device("cuda")], vocabulary=150_000)
    rows = max(sizes.chunk * 3, sizes.slots * (1 + sizes.guesses) * 8)
    assert rows * 150_000 * 4 <= free * GIB / 4
    assert (sizes.slot_bytes >= 32_000 * 2**17) == (free > 8)
