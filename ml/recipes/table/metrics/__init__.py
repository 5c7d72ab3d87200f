"""How close a predicted table is to the true one."""
