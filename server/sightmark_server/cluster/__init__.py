"""Work on a Dask cluster: bulk jobs, and the index split among shard servers."""
