"""Reading results that another harness wrote, in the paper's layout. Nothing here writes."""
