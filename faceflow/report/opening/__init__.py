"""What a report opens with: which system does best, where it is weakest, what helps, and a chart of that."""
