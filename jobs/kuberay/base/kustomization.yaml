resources: [rayjob.yaml]
images:
  - name: reelseek
    newName: reelseek # where you pushed the image
    newTag: 0.1.0
