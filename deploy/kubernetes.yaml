# One run on two machines. Set the image, the engine and the trainer's flags, then: kubectl apply -f
# For more machines, change completions and parallelism, and list each one among the hosts.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  # Gives each pod a name that the others can resolve, from its start.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # When one rank goes, the others fail too. All come back and resume from the newest checkpoint.
  backoffLimit: 100
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      # Time to finish a step, save it and upload it.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
      containers:
        - name: trainer
          image: REGISTRY/nhnet:TAG
          command:
            - rank
            # nhnet and gpt2: tensorflow. summarizer: torchrun. deberta: horovod.
            - tensorflow
            - $(INDEX)
            - train-0.train,train-1.train
            - trainer
          args:
            - --model_dir=gs://BUCKET/run
            - --train_data=gs://BUCKET/train/
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            limits:
              nvidia.com/gpu: "1"
          volumeMounts:
            # NCCL needs more than a container's usual 64 MB.
            - name: shared-memory
              mountPath: /dev/shm
      volumes:
        - name: shared-memory
          emptyDir:
            medium: Memory
