import pytest
import torch

from posdiff.diffusion.schedule import Schedule
from posdiff.nn import ops
from posdiff.nn.hardware import default_device
from posdiff.nn.ragged import Packing


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("predicts_noise", [False, True])
@pytest.mark.parametrize(("eta", "dims"), [(0.0, 2), (0.7, 1)])
def test_step_is_the_papers_formula_with_a_timestep_per_set(backend, predicts_noise, eta, dims):
    device = default_device()
    packing, alpha_bars = Packing((3, 600, 1), device), Schedule(300).alpha_bars(device)
    t, t_next = packing.tensor([299, 120, 9]), packing.tensor([289, 60, -1])
    x_t, prediction, noise = torch.randn(3, packing.total, dims, device=device)

    now = alpha_bars[t].double()[packing.set_of, None]
    later = torch.cat([alpha_bars[t_next[:2]], now.new_ones(1)])[packing.set_of, None]
    epsilon = prediction if predicts_noise else (x_t - now.sqrt() * prediction) / (1 - now).sqrt()
    sigma = eta * ((1 - later) / (1 - now) * (1 - now / later)).sqrt()
    x_0 = (x_t - (1 - now).sqrt() * epsilon) / now.sqrt()
    expected = later.sqrt() * x_0 + (1 - later - sigma**2).sqrt() * epsilon + sigma * noise

    arguments = (alpha_bars, t, t_next, packing.set_of, predicts_noise, eta, noise if eta else None)
    torch.testing.assert_close(
        ops.ddim_step(backend, x_t, prediction, *arguments), expected.float(), atol=1e-4, rtol=1e-4
    )
