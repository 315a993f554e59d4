"""A JAX program for scripts/check-nvidia-gpu: jax_program.py results|abort"""

import os
import resource
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"

import jax
import jax.numpy as jnp


@jax.jit
def update_weights(weights):
    return weights - 0.1 * jax.grad(lambda matrix: jnp.tanh(matrix @ matrix).mean())(weights)


weights = jax.random.normal(jax.random.key(1), (256, 256))
for _ in range(50):
    weights = update_weights(weights)
print("result weights", jax.default_backend(), float(weights.sum()).hex(), flush=True)
if sys.argv[1] == "abort":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()
