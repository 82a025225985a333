"""What is drawn, worked out and coloured for the pages. It runs only in child processes."""
