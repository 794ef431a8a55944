"""One detector for each kind of trouble: moves, gaps, a frozen source and a silent one."""
