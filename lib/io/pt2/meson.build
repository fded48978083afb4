# The reader of torch.export archives.
