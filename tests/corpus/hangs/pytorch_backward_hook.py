"""A gradient hook acquires the Lock that the caller of backward() holds."""
import threading
import torch

print("imported", flush=True)
import corpus

gradient_lock = threading.Lock()


def clip_gradient(gradient):
    with gradient_lock: return gradient.clamp(-1, 1)  # root cause


weights = torch.ones(4, requires_grad=True)
weights.register_hook(clip_gradient)
corpus.mark_root_cause()
with gradient_lock:
    weights.sum().backward()
