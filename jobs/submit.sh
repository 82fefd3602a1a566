#!/bin/sh
# Run `reelseek COMMAND ARGUMENT...` as a Ray job, follow its log, and exit with its exit code.
# Ray finds the cluster through RAY_API_SERVER_ADDRESS or RAY_ADDRESS.
set -u
if [ $# -lt 2 ]; then
    echo "usage: give the arguments of \`reelseek ${1:-COMMAND}\`, with --index URI and without --ray" >&2
    exit 2
fi
command=$1
shift
id=reelseek-$command-$(date -u +%Y%m%d-%H%M%S)-$(od -An -N4 -tx4 /dev/urandom | tr -d ' ')

# A dry run stays on the head, and refuses --ray.
case " $* " in
*" --dry-run "*) ;;
*) set -- --ray auto "$@" ;;
esac

# Ray quotes each word for the head's shell. Quoting them here too would put quotes into the text.
ray job submit --submission-id "$id" -- reelseek "$command" "$@"

# That exits 1 for every failure and 0 for a stopped job, so the real outcome comes from the status.
code=$(ray job status --log-style pretty --log-color false "$id" 2>/dev/null | sed -n \
    -e "s/^Job '$id' succeeded\$/0/p" \
    -e "s/^Job '$id' was stopped\$/130/p" \
    -e 's/^Status message: Job entrypoint command failed with exit code \([0-9][0-9]*\).*/\1/p' | head -n 1)
if [ -z "$code" ]; then
    echo "$id has no exit code: it never started, was killed, or is still running. Try: ray job status $id" >&2
    exit 1
fi
exit "$code"
