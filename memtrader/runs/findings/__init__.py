"""What studies of a run found, as it is stored. It lives below the studies so that the report can read it."""
