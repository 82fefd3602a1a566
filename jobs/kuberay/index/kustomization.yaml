resources: [../base]
nameSuffix: -index
patches:
  - target: {kind: RayJob}
    # Exit code 3 (finished, but some videos failed) counts as success: a retry would not mend them.
    patch: |
      - op: add
        path: /spec/entrypoint
        value: >-
          sh -c '"$@" || test $? -eq 3' sh
          reelseek index s3://my-bucket/videos/ --index s3://my-bucket/index --ray auto
