"""The exact search for nearest specimens."""
