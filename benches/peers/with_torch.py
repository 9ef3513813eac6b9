"""PyTorch: three runs of saxpy, and torch.equal."""

import torch
from serve import Values, Work, serve


class Side:
    def __init__(self, work: Work) -> None:
        _, kernel, _, _, x, y = work
        self.x, y_on_gpu = torch.from_numpy(x).cuda(), torch.from_numpy(y).cuda()
        self.outputs = [y_on_gpu.clone() for _ in range(3)]
        self.addends = self.outputs if kernel == "chain" else [y_on_gpu] * 3

    def operate(self) -> None:
        for y, out in zip(self.addends, self.outputs, strict=True):
            torch.add(y, self.x, alpha=0.25, out=out)
        first, second, third = self.outputs
        if not (torch.equal(first, second) and torch.equal(first, third)):
            raise RuntimeError("the three outputs differ")

    def result(self) -> Values:
        values: Values = self.outputs[0].cpu().numpy()
        return values


torch.cuda.init()
serve(Side)
