"""Speed and memory, measured through the public functions beside the peers."""
