"""What the analyses of paths between shapes share."""
