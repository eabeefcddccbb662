# A cluster for the dask-kubernetes operator. Push the image of cluster/Dockerfile, and name it below.
#
#   cluster/make-certs.sh cluster/tls
#   kubectl create secret generic faceindex-tls \
#       --from-file=cluster/tls/ca.pem --from-file=cluster/tls/cert.pem --from-file=cluster/tls/key.pem
#   kubectl apply -f cluster/kubernetes.yaml
#   kubectl port-forward service/faceindex-scheduler 8786 &
#
#   DASK_CONFIG=cluster/tls/dask.yaml faceindex build s3://bucket/photos s3://bucket/index \
#       --scheduler tls://127.0.0.1:8786
#
# The operator holds no certificate, so it cannot autoscale this cluster: set the replicas yourself.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: faceindex
spec:
  scheduler:
    spec:
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - name: tls
          secret: {secretName: faceindex-tls, defaultMode: 288} # 0440
      containers:
        - name: scheduler
          image: &image registry.example.com/faceindex:latest
          args: [dask, scheduler, --protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=:8787"]
          env:
            # The HTTP port has no TLS, so it serves the health check alone.
            - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: faceindex
        dask.org/component: scheduler
      # The operator looks the ports up by these names.
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}

  worker:
    replicas: 4
    spec:
      securityContext: *user
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args:
            [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=1, --memory-limit=3GB, "--dashboard-address=127.0.0.1:0"]
          env:
            # The operator's default is a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://faceindex-scheduler:8786"}
          envFrom:
            # AWS_ACCESS_KEY_ID and the like, unless the pods' service account gives access to the bucket.
            - secretRef: {name: faceindex-s3, optional: true}
          resources:
            requests: {cpu: "1", memory: 3500M}
            limits: {memory: 3500M} # Above Dask's own limit, so that Dask acts first.
          volumeMounts: *mounts
