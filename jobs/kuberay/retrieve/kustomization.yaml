resources: [../base]
nameSuffix: -retrieve
patches:
  - target: {kind: RayJob}
    patch: |
      - op: add
        path: /spec/entrypoint
        value: >-
          reelseek retrieve s3://my-bucket/queries.txt --output s3://my-bucket/results.parquet
          --index s3://my-bucket/index --ray auto
