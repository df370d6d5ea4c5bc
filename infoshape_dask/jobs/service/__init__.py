"""Submitted jobs: their queue, and the server that runs them."""
