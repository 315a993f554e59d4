"""One of the collected torch Futures is never completed."""
import torch

print("imported", flush=True)
import corpus

buckets = [torch.futures.Future() for _ in range(3)]
for bucket in buckets[1:]:
    bucket.set_result(torch.zeros(1))
corpus.mark_root_cause()
torch.futures.collect_all(buckets).wait()  # root cause
