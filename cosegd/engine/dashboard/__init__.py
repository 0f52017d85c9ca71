"""A page of Dask's dashboard for the whole job: the driver reports, and the scheduler serves."""
