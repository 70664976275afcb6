"""The guide: which bin of the bilateral grid a pixel reads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

UNITS = 16


class Guide(nn.Module):
    """(B, 3, H, W) -> (B, 1, H, W) in (0, 1), pixel by pixel. The authors' BatchNorm is folded into `hidden`."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(3, UNITS), nn.Linear(UNITS, 1)
        with torch.no_grad():  # start close to brightness, so that every bin is trained from the first step
            self.hidden.weight[0], self.hidden.bias[0] = torch.tensor([0.3, 0.5, 0.2]), 0
            self.out.weight.mul_(0.1)
            self.out.weight[0, 0], self.out.bias[0] = 5, -2.5

    def forward(self, direct: Tensor) -> Tensor:
        return self.out(F.relu(self.hidden(direct.movedim(1, -1)))).sigmoid().movedim(-1, 1)

    def flatten(self) -> Tensor:
        """The weights for the kernel: (red, green, blue, bias, output weight) of each unit, then the output bias."""
        units = torch.cat([self.hidden.weight, self.hidden.bias[:, None], self.out.weight.T], 1)
        return torch.cat([units.flatten(), self.out.bias]).detach().float()
