"""A training loop that prints nothing."""
import torch

print("imported", flush=True)
import corpus

torch.set_num_threads(1)
weights = torch.randn(128, 128, requires_grad=True)
while corpus.is_before_deadline():
    (torch.randn(128, 128) @ weights).square().mean().backward()
    weights.data -= 0.01 * weights.grad
    weights.grad = None
