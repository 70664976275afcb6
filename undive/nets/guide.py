"""The guide: which bin of the bilateral grid a pixel reads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Guide(nn.Module):
    """(B, 3, H, W) -> (B, 1, H, W) in (0, 1), pixel by pixel. The authors' BatchNorm is folded into `hidden`."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(3, units), nn.Linear(units, 1)
        with torch.no_grad():  # start at red over green and blue: water is then low, grey in the middle and red high
            self.hidden.weight[0], self.hidden.bias[0] = torch.tensor([1, -0.5, -0.5]), 1
            self.out.weight.mul_(0.1)
            self.out.weight[0, 0], self.out.bias[0] = 6, -5.7

    def forward(self, direct: Tensor) -> Tensor:
        return self.out(F.relu(self.hidden(direct.movedim(1, 3)))).sigmoid().movedim(3, 1)

    def table(self) -> Tensor:
        """For the kernel, (units, 5): the red, green and blue weights, the bias and the output weight of each unit."""
        return torch.cat([self.hidden.weight, self.hidden.bias[:, None], self.out.weight.T], 1).detach()
