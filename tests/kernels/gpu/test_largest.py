import pytest
import torch

from gpucf.kernels.gpu.largest import LARGE_BLOCK, SHORT_ROW, SMALL_BLOCK, largest

EDGES = [SHORT_ROW, SHORT_ROW + 1, SMALL_BLOCK, SMALL_BLOCK + 1, LARGE_BLOCK, LARGE_BLOCK + 1]


@pytest.mark.parametrize(
    ("count", "k"), [*((count, 7) for count in EDGES), (300, 1), (9000, 1024), (9000, 1025)]
)
def test_keeps_the_largest_keys_and_their_places(device, count, k):
    generator = torch.Generator().manual_seed(count)
    keys = torch.randint(1, 2**63 - 1, (3, count), generator=generator)
    keys[1] = 2**62 + torch.randperm(count, generator=generator)  # equal but for the last bits
    keys[2, :-3] = 0
    keys = keys.to(device)
    kept, places = largest(keys, k)
    assert torch.equal(kept.sort(descending=True).values, keys.topk(k).values)
    assert torch.equal(keys.gather(1, places)[kept > 0], kept[kept > 0])
