"""The models: chat, embeddings, the reader and the comparer."""

import os

# OpenMP reads this when CTranslate2 is imported. Its default spins between operations, which on a busy machine
# takes the cores from the very threads that it waits for.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
