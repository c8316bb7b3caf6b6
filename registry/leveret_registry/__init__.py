"""The registry: jobs and model versions in SQL, their bytes in an object store."""
