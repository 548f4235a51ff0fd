# Two workers greet a parameter server by its Kubernetes name and TensorFlow's usual port.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting
data:
  index.html: |
    hello from the parameter server
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: hello
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 3
    ttlSecondsAfterFinished: 600
  tfReplicaSpecs:
    PS:
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.36
              command: [httpd, -f, -p, "2222", -h, /pages]
              volumeMounts:
                - {name: pages, mountPath: /pages}
          volumes:
            - name: pages
              configMap: {name: greeting}
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.36
              command: [sh, -c, 'echo "$TF_CONFIG"; wget -qO- hello-ps-0:2222']
              resources:
                limits: {cpu: 0.5, memory: 64Mi}
