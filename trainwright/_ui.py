"""The deployment of `trainwright ui`, which is ours alone and so may choose an executor."""

import dagster as dg

from trainwright import definitions

# The engine gives training a process of its own; one more for each step would cost seconds.
defs = dg.Definitions.merge(definitions.defs, dg.Definitions(executor=dg.in_process_executor))
