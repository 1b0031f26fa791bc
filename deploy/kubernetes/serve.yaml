# The schedule, with a Prefect server on the pod's loopback: kubectl -n faceflow port-forward deploy/faceflow 4200
apiVersion: apps/v1
kind: Deployment
metadata:
  name: faceflow
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: faceflow}
  template:
    metadata:
      labels: {app: faceflow}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: faceflow:0.1.0
          args:
            - faceflow
            - serve
            - s3://your-bucket/data/experiment.toml
            - --out=s3://your-bucket/results
            - --scheduler=tcp://faceflow-scheduler:8786
            - --cron=0 2 * * *
          envFrom:
            - secretRef: {name: faceflow-store}
          volumeMounts:
            - {name: prefect, mountPath: /home/faceflow/.prefect}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - name: prefect
          persistentVolumeClaim: {claimName: faceflow-prefect}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: faceflow-prefect
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
