"""From a plan to typed batches under Lightning. Nothing here knows a task."""
