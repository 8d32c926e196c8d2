"""Shows and changes where each vgroup reads: `offsets`, `pause`, `resume` and `backfill`."""
