"""Jobs: their spec, plan and run, the clusters they run on and the queue they wait in."""
