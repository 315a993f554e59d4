"""A DataLoader worker takes long over one sample."""
import time
import torch

print("imported", flush=True)
import corpus


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        time.sleep(corpus.HEALTHY_SECONDS if index == 3 else 0)
        return index


for batch in torch.utils.data.DataLoader(Samples(), num_workers=2):
    print("batch", batch.item(), flush=True)
