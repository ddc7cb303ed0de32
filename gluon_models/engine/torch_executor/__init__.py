"""Running Gluon symbols with the operators of PyTorch, for the GPUs that MXNet has no kernels for."""
