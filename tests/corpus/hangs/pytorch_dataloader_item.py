"""One DataLoader worker polls forever for a sample's file."""
import os
import time
import torch

print("imported", flush=True)
import corpus


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 3:
            corpus.mark_root_cause()
            while not os.path.exists("sample-3"): time.sleep(0.05)  # root cause
        return index


for batch in torch.utils.data.DataLoader(Samples(), num_workers=2):
    print("batch", batch.item(), flush=True)
