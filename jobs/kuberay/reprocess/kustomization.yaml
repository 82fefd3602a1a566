resources: [../base]
nameSuffix: -reprocess
patches:
  - target: {kind: RayJob}
    options: {allowKindChange: true}
    # Exit code 3 (finished, but some videos failed) counts as success. Nothing is retried: the next run resumes.
    patch: |
      - op: add
        path: /spec/entrypoint
        value: >-
          sh -c '"$@" || test $? -eq 3' sh
          reelseek reprocess --index s3://my-bucket/index --ray auto
      - {op: replace, path: /spec/backoffLimit, value: 0}

      # The job becomes the template of a RayCronJob.
      - {op: replace, path: /kind, value: RayCronJob}
      - {op: move, from: /spec, path: /jobTemplate}
      - {op: add, path: /spec, value: {schedule: "17 2 * * *"}}
      - {op: move, from: /jobTemplate, path: /spec/jobTemplate}
