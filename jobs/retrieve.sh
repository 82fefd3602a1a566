#!/bin/sh
# Answer a file of queries on a Ray cluster.
#   jobs/retrieve.sh s3://my-bucket/queries.txt --output s3://my-bucket/results.parquet --index s3://my-bucket/index
exec "$(dirname "$0")/submit.sh" retrieve "$@"
