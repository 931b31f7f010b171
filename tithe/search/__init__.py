"""Ask/tell search algorithms. They decide what to train, and know nothing of how."""
