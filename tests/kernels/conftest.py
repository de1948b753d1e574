import pytest
import torch


@pytest.fixture(autouse=True)
def _outputs_start_as_nan(monkeypatch):
    def poisoned(self, *shape, **options):
        tensor = self.new_zeros(*shape, **options)
        return tensor.fill_(torch.nan if tensor.is_floating_point() else -1)

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
