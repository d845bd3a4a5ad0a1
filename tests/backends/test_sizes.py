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
