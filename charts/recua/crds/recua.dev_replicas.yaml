---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: replicas.recua.dev
spec:
  group: recua.dev
  names:
    categories:
    - recua
    kind: Replica
    listKind: ReplicaList
    plural: replicas
    shortNames:
    - rreplica
    singular: replica
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.members[0].node
      name: Node
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Replica is one complete copy of a model, in one role and one revision. Only the controller writes it. Deleting one
          takes it out of routing, drains it and stops it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what to run.
            properties:
              adapters:
                description: Adapters are the LoRA adapters to hold.
                items:
                  description: Adapter is a LoRA adapter.
                  properties:
                    name:
                      description: Name is what clients send as "model" to use the
                        adapter.
                      maxLength: 253
                      minLength: 1
                      type: string
                    priority:
                      description: 'Priority of requests for this adapter. Default:
                        the Model''s.'
                      enum:
                      - Critical
                      - Standard
                      - Sheddable
                      type: string
                    source:
                      description: Source is where the adapter's weights are, in any
                        form that a Model's source takes.
                      maxLength: 2048
                      pattern: ^(hf|s3|oci|https?|pvc|file)://.+
                      type: string
                  required:
                  - name
                  - source
                  type: object
                type: array
              drainTimeout:
                description: DrainTimeout is how long requests may take to finish
                  once the Replica is deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                    a day is 24h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
              engine:
                description: Engine is the server that runs the model.
                properties:
                  args:
                    description: Args are added after Recua's own arguments. They
                      replace a Preset's.
                    items:
                      type: string
                    type: array
                  command:
                    description: |-
                      Command starts a custom engine, which is ready once its health path answers 200; $(HOST), $(PORT), $(MODEL_NAME)
                      and $(MODEL_PATH) expand. For another engine it replaces only the program, and Recua's arguments follow.
                    items:
                      type: string
                    type: array
                  env:
                    description: Env is as a container's, and merges with a Preset's
                      by name.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  healthPath:
                    description: 'HealthPath is where a custom engine answers 200
                      once it is ready. Default: /health.'
                    pattern: ^/
                    type: string
                  image:
                    description: 'Image holds the engine. Kubernetes only. Default:
                      a pinned one for each engine.'
                    type: string
                  lora:
                    description: |-
                      LoRA starts vLLM or SGLang able to load adapters, so that the first one too is added with no restart. It costs some
                      GPU memory. A replica that starts with adapters is always able to. Default: false.
                    type: boolean
                  type:
                    description: |-
                      Type of engine. custom is any OpenAI-compatible server; sim is simulated and runs no model; none is a bare Ray
                      cluster. Default: chosen from the weights and resources.
                    enum:
                    - vllm
                    - sglang
                    - llamacpp
                    - transformers
                    - sim
                    - custom
                    - none
                    type: string
                type: object
              gang:
                description: Gang has a batch scheduler place all nodes of a copy
                  or none. Kubernetes only.
                properties:
                  queue:
                    description: 'Queue is Kueue''s LocalQueue or Volcano''s Queue.
                      Default: default.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  scheduler:
                    description: Scheduler that admits the group.
                    enum:
                    - Kueue
                    - Volcano
                    type: string
                required:
                - scheduler
                type: object
              kvEvents:
                description: KVEvents has the engine publish changes to its cache.
                type: boolean
              lora:
                description: LoRA starts the engine able to load adapters.
                type: boolean
              model:
                description: Model is the Model's name.
                type: string
              nodes:
                description: 'Nodes is the number of pods or processes that make up
                  one copy. Default: 1.'
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              parallelism:
                description: Parallelism says how one copy is spread over its GPUs.
                properties:
                  data:
                    description: 'Data is the number of data-parallel ranks. Default:
                      1.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                  expert:
                    description: 'Expert spreads the experts of a mixture over the
                      ranks. Default: false.'
                    type: boolean
                  pipeline:
                    description: 'Pipeline is the number of stages that the layers
                      are divided into. Default: 1.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                  tensor:
                    description: 'Tensor is the number of GPUs that share each layer.
                      Default: all that pipeline and data leave.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                type: object
              podTemplate:
                description: PodTemplate, with metadata and spec, is merged into each
                  pod last. The engine's container is "main". Kubernetes only.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              ray:
                description: Ray makes the copy a Ray cluster.
                properties:
                  customResources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: CustomResources are the Ray resources that the head
                      and the fixed nodes offer.
                    type: object
                  idleTimeout:
                    description: 'IdleTimeout is how long a worker may be idle before
                      it is removed. Default: 60s.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  joinTimeout:
                    description: 'JoinTimeout is how long a worker waits for the head,
                      and the head for the fixed nodes. Default: 10m.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  service:
                    description: 'Service opens the head''s dashboard and client ports
                      behind a Service. Kubernetes only. Default: false.'
                    type: boolean
                  startParams:
                    additionalProperties:
                      type: string
                    description: StartParams are flags of ray start on the head, without
                      the dashes. They win over derived ones.
                    type: object
                  workerGroups:
                    description: WorkerGroups grow and shrink with the demand that
                      the head reports.
                    items:
                      description: RayWorkerGroup is a set of like Ray workers.
                      properties:
                        customResources:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: CustomResources are the Ray resources that
                            each worker offers.
                          type: object
                        idleTimeout:
                          description: 'IdleTimeout is how long a worker of this group
                            may be idle before it is removed. Default: ray.idleTimeout.'
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: give a duration in ms, s, m or h, such as 90s
                              or 1h30m; a day is 24h
                            rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                        max:
                          description: Max is the most workers.
                          format: int32
                          maximum: 4096
                          minimum: 0
                          type: integer
                        min:
                          description: 'Min is the fewest workers. Default: 0.'
                          format: int32
                          maximum: 4096
                          minimum: 0
                          type: integer
                        name:
                          description: Name of the group.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        podTemplate:
                          description: PodTemplate takes the place of the Model's
                            for these workers. Kubernetes only.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        resources:
                          description: Resources are those of each worker.
                          properties:
                            claims:
                              description: |-
                                Claims lists the names of resources, defined in spec.resourceClaims,
                                that are used by this container.

                                This field depends on the
                                DynamicResourceAllocation feature gate.

                                This field is immutable. It can only be set for containers.
                              items:
                                description: ResourceClaim references one entry in
                                  PodSpec.ResourceClaims.
                                properties:
                                  name:
                                    description: |-
                                      Name must match the name of one entry in pod.spec.resourceClaims of
                                      the Pod where this field is used. It makes that resource available
                                      inside a container.
                                    type: string
                                  request:
                                    description: |-
                                      Request is the name chosen for a request in the referenced claim.
                                      If empty, everything from the claim is made available, otherwise
                                      only the result of this request.
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            limits:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                x-kubernetes-int-or-string: true
                              description: |-
                                Limits describes the maximum amount of compute resources allowed.
                                More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                              type: object
                            requests:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                x-kubernetes-int-or-string: true
                              description: |-
                                Requests describes the minimum amount of compute resources required.
                                If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                                otherwise to an implementation-defined value. Requests cannot exceed Limits.
                                More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                              type: object
                          type: object
                        startParams:
                          additionalProperties:
                            type: string
                          description: StartParams are flags of ray start, without
                            the dashes. They win over derived ones.
                          type: object
                      required:
                      - max
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: min must not exceed max
                        rule: '!has(self.min) || self.min <= self.max'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              resources:
                description: Resources are those of each node.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              revision:
                description: Revision is the hash of the revision.
                type: string
              role:
                description: Role is serve, prefill or decode.
                enum:
                - serve
                - prefill
                - decode
                type: string
              servedName:
                description: ServedName is the name that the engine answers to.
                type: string
              slot:
                description: Slot is the lowest number that no other Replica of the
                  role held when this one was made. Claims belong to slots.
                format: int32
                type: integer
              source:
                description: Source is where the weights are.
                type: string
              sourceSecret:
                description: SourceSecret names the downloader's credentials.
                type: string
              storage:
                description: Storage gives the weights a claim that outlives pods.
                  Kubernetes only.
                properties:
                  accessMode:
                    description: 'AccessMode ReadWriteOnce gives each replica a claim;
                      ReadWriteMany shares one, filled once. Default: ReadWriteOnce.'
                    enum:
                    - ReadWriteOnce
                    - ReadWriteMany
                    type: string
                  className:
                    description: 'ClassName is the StorageClass. Default: the cluster''s.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Size of each claim. It can grow where the class allows, never shrinks, and changing it rolls nothing.
                      Default: none, so the Model or a Preset must give it.
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                type: object
              weightsDigest:
                description: WeightsDigest pins the version of the weights.
                type: string
              workerPodTemplate:
                description: WorkerPodTemplate takes the place of podTemplate on every
                  node but the leader. Kubernetes only.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - model
            - revision
            - role
            - servedName
            - slot
            type: object
          status:
            description: Status is what the runtime last observed.
            properties:
              adapters:
                description: Adapters is the state of each adapter.
                items:
                  description: AdapterStatus is the state of one adapter on one Replica.
                  properties:
                    error:
                      description: Error is why it could not be loaded.
                      type: string
                    id:
                      description: ID is llama.cpp's number for it.
                      format: int32
                      type: integer
                    loaded:
                      description: Loaded is true when the engine reports it.
                      type: boolean
                    name:
                      description: Name of the adapter.
                      type: string
                  required:
                  - loaded
                  - name
                  type: object
                type: array
              attempt:
                description: Attempt numbers the present start of the copy. Members
                  of earlier attempts are being stopped.
                format: int32
                type: integer
              download:
                description: Download is the progress of the weights, while they are
                  being fetched.
                properties:
                  done:
                    description: Done is the number of bytes fetched.
                    format: int64
                    type: integer
                  total:
                    description: Total is the number of bytes in all, or 0 when unknown.
                    format: int64
                    type: integer
                required:
                - done
                - total
                type: object
              endpoint:
                description: Endpoint is where the engine listens.
                properties:
                  address:
                    description: Address is host:port.
                    type: string
                  bootstrapPort:
                    description: BootstrapPort is where an SGLang prefill replica
                      meets its decode peer.
                    format: int32
                    type: integer
                  cacheTokens:
                    description: CacheTokens is the size of the engine's prefix cache,
                      when known.
                    format: int64
                    type: integer
                  concurrency:
                    description: Concurrency is how many requests the engine runs
                      at once, when known.
                    format: int32
                    type: integer
                  instance:
                    description: Instance changes whenever the engine starts anew,
                      and so has an empty cache.
                    type: string
                  kvEventsPort:
                    description: KVEventsPort publishes KV events.
                    format: int32
                    type: integer
                  kvReplayPort:
                    description: KVReplayPort replays KV events.
                    format: int32
                    type: integer
                  modelName:
                    description: ModelName is what the engine must be sent as "model",
                      when that is not the served name.
                    type: string
                  tls:
                    description: TLS is true when the engine has a certificate from
                      Recua's CA.
                    type: boolean
                required:
                - address
                type: object
              engine:
                description: Engine is the engine that was started.
                enum:
                - vllm
                - sglang
                - llamacpp
                - transformers
                - sim
                - custom
                - none
                type: string
              failures:
                description: Failures counts the failures in a row that set the present
                  back-off.
                format: int32
                type: integer
              lastFailure:
                description: LastFailure is the latest failure. It is cleared once
                  the Replica is ready again.
                properties:
                  exitCode:
                    description: ExitCode is the engine's, when it exited.
                    format: int32
                    type: integer
                  log:
                    description: Log is the engine's last lines.
                    items:
                      type: string
                    type: array
                  message:
                    description: Message says what happened and what to do.
                    type: string
                  reason:
                    description: Reason is one word for the cause.
                    type: string
                  time:
                    description: Time is when it happened.
                    format: date-time
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              members:
                description: Members are the pods or processes, the leader first.
                items:
                  description: Member is one pod or process of a Replica.
                  properties:
                    group:
                      description: Group is the Ray worker group.
                      type: string
                    name:
                      description: Name is the rank for a fixed node ("0" is the leader),
                        or GROUP-N for an elastic Ray worker.
                      type: string
                    node:
                      description: Node is the machine.
                      type: string
                    phase:
                      description: Phase is as a Replica's.
                      type: string
                    pid:
                      description: PID is the launcher's process under recua up.
                      format: int32
                      type: integer
                    pod:
                      description: Pod is the pod's name on Kubernetes.
                      type: string
                    zone:
                      description: Zone is the machine's zone.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              message:
                description: Message says what the Replica is waiting for, or why
                  it failed.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is Pending, Downloading, Starting, Ready, Draining
                  or Failed. Only a Ready one gets requests.
                type: string
              reason:
                description: Reason is one word for the cause of the phase, such as
                  Unschedulable, OOMKilled or EngineExited.
                type: string
              restarts:
                description: Restarts counts how often the copy was started again.
                format: int32
                type: integer
              retryAt:
                description: RetryAt is when the copy starts again, during a back-off.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              since:
                description: Since is when the phase was entered.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              weightsDigest:
                description: WeightsDigest is the version of the weights in use.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
