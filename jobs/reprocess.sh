#!/bin/sh
# Bring an index up to date with its recorded sources on a Ray cluster.
#   jobs/reprocess.sh --index s3://my-bucket/index
exec "$(dirname "$0")/submit.sh" reprocess "$@"
