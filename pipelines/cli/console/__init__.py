"""What the commands share: the terminal, and running a job in front of it."""
