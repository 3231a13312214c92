"""Many ordinary runs from one grid, on this machine or a cluster, and the table that compares them."""
