"""The Prefect flow and the service around it: the only importer of Prefect."""
