# What the three jobs share. Each gives it a name and an entrypoint.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: reelseek
spec:
  shutdownAfterJobFinishes: true
  activeDeadlineSeconds: 82800 # 23 hours
  backoffLimit: 2 # each retry builds a new cluster
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams: {num-cpus: "0"} # it plans and commits, and takes no tasks
      template:
        spec:
          serviceAccountName: reelseek
          containers:
            - name: head
              image: reelseek
              envFrom: [{secretRef: {name: reelseek, optional: true}}]
              resources:
                limits: {cpu: "4", memory: 12Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: reelseek
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: worker
                image: reelseek
                envFrom: [{secretRef: {name: reelseek, optional: true}}]
                env: [{name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility,video"}]
                resources:
                  limits: {cpu: "14", memory: 48Gi, nvidia.com/gpu: "1"} # fits a node of 16 vCPUs and 64 GiB
