"""What runs inside a worker. Importing it must never load CUDA, since workers are forked afterwards."""
