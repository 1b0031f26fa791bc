apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: faceflow
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: faceflow:0.1.0
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "0.0.0.0:8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: faceflow, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  # Workers hold nothing that is not in the store, so they suit preemptible nodes: add their selector and toleration.
  worker:
    replicas: 0
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: faceflow:0.1.0
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard]
          envFrom:
            - secretRef: {name: faceflow-store}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 3Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: faceflow
spec:
  cluster: faceflow
  minimum: 0
  maximum: 50
