#!/bin/sh
# Index videos on a Ray cluster.
#   jobs/index.sh s3://my-bucket/videos/ --index s3://my-bucket/index
exec "$(dirname "$0")/submit.sh" index "$@"
