"""The task graphs (blocks and the sweep), their progress and their checkpoints."""
